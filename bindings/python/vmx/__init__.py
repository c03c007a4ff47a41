"""Compiles ONNX models once and runs them at any input shape.

model = vmx.load("model.vmx")
(logits,) = model.run({"input_ids": ids})
"""

import importlib
from types import ModuleType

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
from vmx._model import Model, RunOptions, compile, explain, load
from vmx._native import DeviceTensor
from vmx._native import version as __version__
from vmx._operators import Node, Operator, TensorType
from vmx._remarks import Remark
from vmx._session import InferenceSession, NodeArg, get_available_providers, get_device
from vmx._session_options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, SessionOptions
from vmx._types import ModelMetadata, Plan, TensorInfo

__all__ = [
    "CancelledError",
    "DeviceTensor",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "FileError",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InternalError",
    "InvalidArgumentError",
    "InvalidModelError",
    "Model",
    "ModelMetadata",
    "Node",
    "NodeArg",
    "Operator",
    "OperatorError",
    "OutOfMemoryError",
    "Plan",
    "Remark",
    "RunOptions",
    "SessionOptions",
    "TensorInfo",
    "TensorType",
    "UnsupportedError",
    "__version__",
    "compile",
    "explain",
    "get_available_providers",
    "get_device",
    "load",
]


def __getattr__(name: str) -> ModuleType:
    # The backend needs onnx, which nothing else does.
    if name == "backend":
        return importlib.import_module("vmx.backend")
    raise AttributeError(f"module 'vmx' has no attribute '{name}'")
