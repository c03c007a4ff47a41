"""Sequences and optionals, each of which a compiled function takes or gives as several tensors."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vmx._errors import InvalidArgumentError, refuse
from vmx._types import Array, TensorInfo, numpy_dtype

_MAX_RANK = 16


def grouped(tensors: Sequence[TensorInfo]) -> list[TensorInfo]:
    """A function's inputs or outputs as the ONNX model has them."""
    values: list[TensorInfo] = []
    for tensor in tensors:
        if values and tensor.name == f"{values[-1].name} (table)" and tensor.shape[1:] == (2 + _MAX_RANK,):
            values[-1] = dataclasses.replace(values[-1], shape=(), dynamic_rank=True, sequence=True)
        elif values and tensor.name == f"{values[-1].name} (present)" and (tensor.dtype, tensor.shape) == ("bool", ()):
            values[-1] = dataclasses.replace(values[-1], optional=True)
        else:
            values.append(tensor)
    return values


def to_tensors(infos: Sequence[TensorInfo], values: Sequence[Any]) -> list[Any]:
    tensors: list[Any] = []
    for info, value in zip(infos, values, strict=True):
        missing = info.optional and value is None
        if info.sequence:
            tensors += _pack(info, [] if missing else value)
        elif missing:
            tensors.append(np.zeros([size if isinstance(size, int) else 0 for size in info.shape], _dtype_of(info)))
        else:
            tensors.append(value)
        if info.optional:
            tensors.append(np.array(not missing))
    return tensors


def from_tensors(infos: Sequence[TensorInfo], tensors: Sequence[Array]) -> list[Any]:
    rest = iter(tensors)
    return [_take(info, rest) for info in infos]


def _dtype_of(info: TensorInfo) -> np.dtype[Any]:
    return np.dtype(info.dtype) if info.dtype in np.sctypeDict else numpy_dtype(info.dtype)


def _pack(info: TensorInfo, sequence: Any) -> list[Array]:
    if not isinstance(sequence, list | tuple):
        raise InvalidArgumentError(f"input {info.name!r} is a sequence, so it takes a list of arrays")
    dtype = _dtype_of(info)
    parts = [np.empty(0, dtype)]
    table = np.ones((len(sequence), 2 + _MAX_RANK), np.int64)
    start = 0
    for row, each in zip(table, sequence, strict=True):
        try:
            array = np.asarray(each, None if hasattr(each, "dtype") else dtype)
        except Exception as error:
            refuse(f"input {info.name!r} holds what cannot be made an array: {error}", error)
        if array.dtype != dtype or array.ndim > _MAX_RANK:
            raise InvalidArgumentError(f"input {info.name!r} holds {dtype}, but is given {array.dtype}{array.shape}")
        row[:2] = start, array.ndim
        row[row.size - array.ndim :] = array.shape
        parts.append(array.ravel())
        start += array.size
    return [np.concatenate(parts), table]


def _take(info: TensorInfo, rest: Iterator[Array]) -> Array | list[Array] | None:
    data = next(rest)
    value: Array | list[Array] = data
    if info.sequence:
        value = [
            data[start : start + math.prod(sizes)].reshape(sizes[_MAX_RANK - rank :])
            for start, rank, *sizes in next(rest).tolist()
        ]
    return None if info.optional and not next(rest) else value
