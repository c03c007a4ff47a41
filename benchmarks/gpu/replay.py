"""Repeats the comparisons that tests/support/recording.py kept."""

import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.gpu import BUNDLE


def failure_of(case: Path, wrapper: list[str]) -> str | None:
    flags = json.loads((case / "flags.json").read_text())
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.vmx")
        commands = [[BUNDLE / "bin/vm-compile", case / "model.onnx", "-o", model, *flags["compile"]]]
        for inputs in sorted(case.glob("inputs-*.npz")):
            files = ["--input", inputs, "--expect", inputs.with_name(inputs.name.replace("inputs", "outputs"))]
            commands.append([*wrapper, BUNDLE / "bin/vm-run", model, "--device", "cuda", *files, *flags["run"]])
        for command in commands:
            done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
            if done.returncode:
                return f"{flags['test']}: {(done.stdout + done.stderr).strip()[-600:]}"
    return None


def replay(wrapper: list[str]) -> bool:
    cases = sorted((BUNDLE / "cases").iterdir())
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 16)) as pool:
        failures = list(filter(None, pool.map(lambda case: failure_of(case, wrapper), cases)))
    print(*failures, f"tests: {len(cases) - len(failures)} passed, {len(failures)} failed", sep="\n", flush=True)
    return not failures
