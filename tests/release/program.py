"""Run by scripts/test-wheel, where nothing but the wheel and NumPy is installed."""

import ctypes
import sys
from pathlib import Path

import numpy as np

import vmx

vmx.install()

import onnxruntime  # noqa: E402

x = np.tile(np.float32([1, 2, 3]), (100_000, 1))
for _ in ("compiled", "from the cache"):
    (y,) = onnxruntime.InferenceSession(sys.argv[1]).run(None, {"x": x})
    assert (y == [14, 7]).all()

# An error of the compiler's library passes through the runtime's, and each has its own copy of the C++ library.
try:
    vmx.compile(sys.argv[1], Path(sys.argv[1]).with_suffix(".vmx"), target="z80")
except vmx.InvalidArgumentError as error:
    message = str(error)
assert "no target 'z80'" in message

package = Path(vmx.__file__).parent
assert (package / "include/vmx.h").exists()
assert ctypes.CDLL(str(package / "lib/ort/libonnxruntime.so")).OrtGetApiBase
print(f"Python {sys.version.split()[0]} passes, with {Path(vmx._native.__file__).name}")
