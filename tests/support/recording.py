"""Keeps the CUDA comparisons that pass in the folder $VMX_TEST_RECORD, for benchmarks/gpu to repeat on a card."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np

IS_RECORDING = "VMX_TEST_RECORD" in os.environ


def record(compiled, feeds, want, run_flags, rtol, atol):
    if not IS_RECORDING or compiled.device != "cuda":
        return
    test = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
    folder = Path(os.environ["VMX_TEST_RECORD"], hashlib.sha256(str(compiled.path).encode()).hexdigest()[:12])
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(compiled.source, folder / "model.onnx")
    flags = {"test": test, "compile": compiled.flags, "run": [*run_flags, "--rtol", float(rtol), "--atol", float(atol)]}
    (folder / "flags.json").write_text(json.dumps(flags))
    number = len(list(folder.glob("inputs-*.npz")))
    np.savez(folder / f"inputs-{number}.npz", **feeds)
    np.savez(folder / f"outputs-{number}.npz", **{f"output_{index}": array for index, array in enumerate(want)})
