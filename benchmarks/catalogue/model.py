"""An entry of the catalogue."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from benchmarks.catalogue.sources import CACHE, Source

Array = npt.NDArray[Any]
Feeds = dict[str, Array]
Shape = tuple[int, ...]


def format_shape(shape: Shape) -> str:
    return "x".join(map(str, shape))


def parse_shape(text: str) -> Shape:
    return tuple(int(size) for size in text.split("x"))


@dataclass(frozen=True)
class Model:
    name: str
    description: str
    source: Source
    axes: tuple[str, ...]
    """What the numbers of a shape mean."""
    first_shape: Shape
    """The shape of the first run after loading. It is not among `shapes`, so that each of those is new once."""
    shapes: tuple[Shape, ...]
    make_inputs: Callable[..., Feeds]
    """Takes a random generator, then one size for each of `axes`."""
    unquantised: "Model | None" = None
    """The fp32 model that a quantised one stands for, and that its error is measured against."""
    positions: int | None = None
    """The most tokens that a language model takes, if it has a limit."""
    transformer: tuple[str, int, int] | None = None
    """For ONNX Runtime's transformer optimiser: its name for the architecture, the number of heads, and the width."""

    def inputs(self, shape: Shape) -> Feeds:
        """Valid inputs, the same in every process."""
        return self.make_inputs(np.random.default_rng(shape), *shape)

    @property
    def cache_path(self) -> Path:
        return CACHE / "models" / f"{self.name}.onnx"

    def path(self) -> Path:
        """The ONNX file, which is fetched or exported if the cache lacks it."""
        path = self.cache_path
        if not path.exists():
            print(f"Getting {self.name}: {self.description}", file=sys.stderr)
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{os.getpid()}.onnx")
            self.source(partial)
            partial.rename(path)
        return path
