"""The options that compiling and loading share."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from vmx import _native
from vmx._errors import reading
from vmx._operators import Bridge, Operator
from vmx._types import ModelSource, PathLike

Dims: TypeAlias = Mapping[str, int | tuple[int, int]]


@dataclass(frozen=True)
class Options:
    """Holds its own copies and absolute paths, so that it pickles to the same meaning."""

    dims: dict[str, int | tuple[int, int]] = field(default_factory=dict)
    ignore_dim_names: bool = False
    operators: tuple[Operator, ...] = ()
    plugins: tuple[Path, ...] = ()
    composites: tuple[Path, ...] = ()
    verify: bool = False
    device: str = "cpu"
    precision: str = "tf32"
    winograd: bool = True

    def to_native(self) -> _native.Options:
        native = _native.Options()
        with reading("ignore_dim_names", self.ignore_dim_names, "True or False"):
            native.set_ignore_dim_names(self.ignore_dim_names)
        with reading("verify", self.verify, "True or False"):
            native.set_verify(self.verify)
        with reading("winograd", self.winograd, "True or False"):
            native.set_winograd(self.winograd)
        with reading("device", self.device, "cpu, cuda or cuda:N"):
            native.set_device(self.device)
        with reading("precision", self.precision, "fp32, tf32, f16 or bf16"):
            native.set_precision(self.precision)
        for name, sizes in self.dims.items():
            with reading("an item of dims", (name, sizes), "a name with a size, or with the lowest and the highest"):
                lowest, highest = sizes if isinstance(sizes, Sequence) else (sizes, sizes)
                native.set_dim(name, lowest, highest)
        for each in self.operators:
            with reading("an operator", each, "a vmx.Operator with a domain and a name"):
                native.add_operator(each.domain, each.name, Bridge(each))
        for path in self.plugins:
            native.add_plugin(path)
        for path in self.composites:
            native.add_composites(path)
        return native


def own_dims(dims: Dims | None) -> dict[str, int | tuple[int, int]]:
    with reading("dims", dims, "a dict of names and sizes"):
        return dict(dims or {})


def own_operators(operators: Sequence[Operator]) -> tuple[Operator, ...]:
    with reading("operators", operators, "a list of vmx.Operator"):
        return tuple(operators)


def absolute_paths(subject: str, paths: Sequence[PathLike]) -> tuple[Path, ...]:
    with reading(subject, paths, "a list of paths"):
        return tuple(as_path(path).absolute() for path in ([paths] if isinstance(paths, str) else paths))


def path_or_bytes(model: ModelSource) -> Path | bytes:
    with reading("the model", model, "a path, bytes or an onnx.ModelProto of less than 2 GiB"):
        if isinstance(model, bytes | bytearray | memoryview):
            return bytes(model)
        if hasattr(model, "SerializeToString"):
            return bytes(model.SerializeToString())
        return as_path(model).absolute()


def as_path(path: PathLike) -> Path:
    """Raises TypeError for whatever the native module would not take as a path."""
    with contextlib.suppress(UnicodeEncodeError):
        if b"\0" not in os.fsencode(Path(path)):
            return Path(path)
    raise TypeError("no file can have that name")
