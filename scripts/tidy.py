"""Runs clang-tidy on the named files, or else on every source of the build that has changed since it last passed."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
STATE = BUILD / "tidy"


def write_database() -> dict[Path, Path]:
    """Writes the compile commands that clang-tidy reads, and returns the object file of each of our sources."""
    commands, objects = [], {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        is_ours = source.is_relative_to(ROOT) and not any(map(source.is_relative_to, (BUILD, ROOT / ".venv")))
        if not is_ours or source in objects:
            continue
        # A precompiled header can be read only by the version of clang that wrote it.
        entry["command"] = re.sub(r"-Xclang -include-pch -Xclang \S+", "", entry["command"])
        words = entry["command"].split()
        objects[source] = Path(entry["directory"], words[words.index("-o") + 1])
        commands.append(entry)
    STATE.mkdir(exist_ok=True)
    (STATE / "compile_commands.json").write_text(json.dumps(commands))
    return objects


def stamp(source: Path) -> Path:
    return STATE / f"{source.relative_to(ROOT)}.passed"


def has_changed(source: Path, object_file: Path) -> bool:
    """The build rewrites an object file whenever its source, headers or flags change."""
    if not stamp(source).exists() or not object_file.exists():
        return True
    return stamp(source).stat().st_mtime < max(path.stat().st_mtime for path in (object_file, ROOT / ".clang-tidy"))


def check(source: Path) -> bool:
    done = subprocess.run(["clang-tidy-22", "--quiet", "-p", STATE, source], capture_output=True, text=True)
    stamp(source).parent.mkdir(parents=True, exist_ok=True)
    if done.returncode == 0:
        stamp(source).touch()
    else:
        stamp(source).unlink(missing_ok=True)
        print(done.stdout + done.stderr, end="", flush=True)
    return done.returncode == 0


def main() -> int:
    objects = write_database()
    named = [Path(name).resolve() for name in sys.argv[1:]]
    sources = named or [source for source, object_file in objects.items() if has_changed(source, object_file)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(check, sources)).count(False)
    print(f"clang-tidy: {len(sources)} files checked, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
