"""Runs clang-tidy on the named files, or else on all that the build compiles.

A pass is remembered by a digest of everything that clang-tidy reads, so it holds for every checkout with that content.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
UNITY = BUILD / "generated/unity"
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vmx-lint")
TIDY = "clang-tidy-22"
SETTINGS = subprocess.check_output([TIDY, "--version"]).splitlines()[0] + (ROOT / ".clang-tidy").read_bytes()


def is_ours(source: Path) -> bool:
    return source.is_relative_to(ROOT) and not any(map(source.is_relative_to, (BUILD, ROOT / ".venv")))


def members_of(unit: Path) -> list[Path]:
    """Our sources in a file that the build compiles."""
    if not unit.is_relative_to(UNITY):
        return [unit] if is_ours(unit) else []
    included = [ROOT / name for name in re.findall(r'#include "(.*)"', unit.read_text())]
    return [source for source in included if source.exists()]


def read_commands() -> dict[Path, list[str]]:
    """The compiler and its flags, for each file that the build compiles from our sources."""
    commands: dict[Path, list[str]] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        unit = Path(entry["file"]).resolve()
        if members_of(unit):
            commands.setdefault(unit, words[: words.index("-o")])
    return commands


def digest_of(source: Path, command: list[str]) -> str:
    rule = subprocess.check_output([*command, "-M", "-MT", "object", source], text=True)
    digest = hashlib.sha256(SETTINGS + shlex.join(command).replace(str(ROOT), "").encode())
    for name in shlex.split(rule.replace("\\\n", ""))[1:]:
        digest.update(name.replace(str(ROOT), "").encode() + Path(name).read_bytes())
    return digest.hexdigest()


def check(source: Path, command: list[str]) -> bool:
    stamp = PASSES / digest_of(source, command)
    if stamp.exists():
        return True
    tidy = [TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(source), "--", *command[1:]]
    done = subprocess.run(tidy, capture_output=True, text=True)
    if done.returncode == 0:
        stamp.touch()
    else:
        print(done.stdout + done.stderr, end="", flush=True)
    return done.returncode == 0


def main() -> int:
    commands = read_commands()
    if named := [Path(name).resolve() for name in sys.argv[1:]]:
        # A header is checked as part of the sources that lie beside it.
        by_source = {source: command for unit, command in commands.items() for source in members_of(unit)}
        commands = {
            source: command
            for source, command in by_source.items()
            if any(source == file or (file not in by_source and source.parent == file.parent) for file in named)
        }
    PASSES.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(check, commands, commands.values())).count(False)
    print(f"clang-tidy: {len(commands)} files checked, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
