"""An entry of the zoo."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from benchmarks.export.onnx_export import Input


def plain_call(model: torch.nn.Module, *inputs: torch.Tensor) -> Any:
    return model(*inputs)


@dataclass(frozen=True)
class Architecture:
    model: torch.nn.Module
    inputs: dict[str, Input]
    call: Callable[..., Any] = plain_call


Zoo = dict[str, Callable[[], Architecture]]


def image(height: int, width: int, channels: int = 3, is_fixed: bool = False) -> dict[str, Input]:
    return {"image": Input(torch.randn(1, channels, height, width), {} if is_fixed else {2: "height", 3: "width"})}


def tokens(length: int) -> dict[str, Input]:
    return {"ids": Input(torch.randint(5, 999, (1, length)), {1: "length"})}


def signal(*shape: int, axis: int) -> dict[str, Input]:
    return {"signal": Input(torch.randn(shape), {axis: "length"})}
