"""The plain values of the API."""

import importlib
import os
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt

from vmx._errors import UnsupportedError

Array: TypeAlias = npt.NDArray[Any]
PathLike: TypeAlias = str | os.PathLike[str]


class Serializable(Protocol):
    """An `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


ModelSource: TypeAlias = PathLike | bytes | bytearray | memoryview | Serializable


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. A size is a number, a name or expression, or None if it is anonymous."""

    name: str
    dtype: str
    shape: tuple[int | str | None, ...]
    dynamic_rank: bool  # the rank is decided at run time, and `shape` has the largest
    sequence: bool = False  # a list of arrays, of which `shape` says nothing
    optional: bool = False  # may be None
    key_dtype: str | None = None  # a dict with such keys; with `sequence`, a list of them
    declared_shape: tuple[int | str | None, ...] = field(default=(), compare=False, repr=False)
    index_limit: int = field(default=0, compare=False, repr=False)  # the length of the shortest table that it indexes


@dataclass(frozen=True)
class ModelMetadata:
    """What the ONNX model says of itself, under onnxruntime's names."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class Plan:
    """What a run would give and need."""

    shapes: list[tuple[int, ...]]
    arena_bytes: int


def numpy_dtype(name: str) -> np.dtype[Any]:
    """Strings are objects, and the types that NumPy lacks are those of ml_dtypes."""
    if name == "string" or name in np.sctypeDict:
        return np.dtype(object if name == "string" else name)
    try:
        scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
    except (ImportError, AttributeError):
        raise UnsupportedError(f"arrays of {name} need a current release of the package ml_dtypes") from None
    return np.dtype(scalar)
