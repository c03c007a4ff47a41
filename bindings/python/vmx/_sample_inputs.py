"""Inputs for a model of which nothing else is known."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vmx._errors import InvalidArgumentError
from vmx._model import Model
from vmx._types import TensorInfo, numpy_dtype

USUAL_SIZES = (128, 224, 64, 32, 16, 512, 1)


def sample_inputs(model: Model, given: Mapping[str, Any], dims: Mapping[str, int]) -> dict[str, Any]:
    """Completes `given`, with the first of the usual sizes at which the model runs."""
    sizes = dict(dims)
    for info in model.inputs:
        if info.name in given and not info.dynamic_rank:
            sizes |= {
                name: size
                for name, size in zip(info.shape, np.shape(given[info.name]), strict=False)
                if isinstance(name, str)
            }
    random = np.random.default_rng(0)
    failures = []
    for usual in USUAL_SIZES:
        missing = [info for info in model.inputs if info.name not in given and not info.optional]
        feeds = {info.name: _elements(info, _shape(info, sizes, usual), random) for info in missing} | dict(given)
        try:
            model.run(feeds)
        except InvalidArgumentError as error:
            failures.append(error)
        else:
            return feeds
    raise InvalidArgumentError(f"{failures[0]}; give inputs with --input, or sizes with --dim")


def _shape(info: TensorInfo, sizes: Mapping[str, int], usual: int) -> list[int]:
    if info.dynamic_rank:
        raise InvalidArgumentError(f"input {info.name!r} is no tensor of a known rank; give it with --input")

    def size_of(axis: int, size: int | str | None) -> int:
        if isinstance(size, int):
            return size
        is_past = "past" in (size or "") and "+" not in (size or "")
        return sizes.get(size or "", 1 if axis == 0 else 0 if is_past else usual)

    return [size_of(axis, size) for axis, size in enumerate(info.shape)]


def _elements(info: TensorInfo, shape: list[int], random: np.random.Generator) -> Any:
    dtype = numpy_dtype(info.dtype)
    if dtype.kind == "O":
        return np.full(shape, "", object)
    if "mask" in info.name or dtype.kind == "b":
        return np.full(shape, "mask" in info.name, dtype)
    if dtype.kind not in "iu":
        return np.asarray(random.standard_normal(shape), dtype)
    if "position" in info.name and shape:
        return np.broadcast_to(np.arange(shape[-1], dtype=dtype), shape).copy()
    low, high = (0, info.index_limit) if info.index_limit else (1, 2) if dtype.itemsize > 1 else (0, 128)
    return np.asarray(random.integers(low, min(high, np.iinfo(dtype).max), shape), dtype)
