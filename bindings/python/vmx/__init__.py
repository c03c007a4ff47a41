"""Compiles ONNX models once and runs them at any input shape.

model = vmx.load("model.vmx")
(logits,) = model.run({"input_ids": ids})
"""

import importlib
from typing import Any

from vmx import _onnxruntime
from vmx._compile import compile, explain
from vmx._errors import (
    CancelledError,
    Error,
    FileError,
    InternalError,
    InvalidArgumentError,
    InvalidModelError,
    OperatorError,
    OutOfMemoryError,
    UnsupportedError,
)
from vmx._model import Model, load
from vmx._native import DeviceTensor
from vmx._native import version as __version__
from vmx._onnxruntime import *  # noqa: F403
from vmx._operators import Node, Operator, TensorType
from vmx._remarks import Remark
from vmx._runtime import LACKING as _LACKING
from vmx._types import Plan, TensorInfo

__all__ = [
    "CancelledError",
    "DeviceTensor",
    "Error",
    "FileError",
    "InternalError",
    "InvalidArgumentError",
    "InvalidModelError",
    "Model",
    "Node",
    "Operator",
    "OperatorError",
    "OutOfMemoryError",
    "Plan",
    "Remark",
    "TensorInfo",
    "TensorType",
    "UnsupportedError",
    "__version__",
    "compile",
    "explain",
    "install",
    "load",
]
__all__ += _onnxruntime.__all__


def install(fallback: bool = False) -> None:
    """Makes every later `import onnxruntime` in this process give VMX, whether or not the real package is installed.

    With `fallback`, the real one runs the models that VMX refuses, and each gives a warning.
    """
    importlib.import_module("vmx._install").install(fallback)


def __getattr__(name: str) -> Any:
    # The backend needs onnx, which nothing else does.
    if name == "backend":
        return importlib.import_module("vmx.backend")
    if name in _LACKING:
        return _LACKING[name]
    raise AttributeError(f"module 'vmx' has no attribute '{name}'")
