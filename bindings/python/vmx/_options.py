"""The options that compiling and loading share."""

import contextlib
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from vmx import _native
from vmx._errors import reading
from vmx._operators import Bridge, Operator
from vmx._types import Array, ModelSource, PathLike

Dims: TypeAlias = Mapping[str, int | tuple[int, int]]
Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]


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
    precision: str | None = None
    winograd: bool | None = None
    weights: str | None = None
    shapes: dict[str, list[str]] = field(default_factory=dict)
    exact_reshape: bool = False
    function: str | None = None
    threads: int = 0
    memory_limit: int = 0
    seed: int | None = None
    dims_may_be_absent: bool = False
    initializers: dict[str, Array] = field(default_factory=dict)
    data_folder: Path | None = None

    def to_native(self) -> _native.Options:
        native = _native.Options()
        settings: dict[str, tuple[Callable[[Any], object], str]] = {
            "ignore_dim_names": (native.set_ignore_dim_names, "True or False"),
            "exact_reshape": (native.set_exact_reshape, "True or False"),
            "verify": (native.set_verify, "True or False"),
            "winograd": (native.set_winograd, "True or False"),
            "device": (native.set_device, "cpu, cuda or cuda:N"),
            "precision": (native.set_precision, "fp32, tf32, f16 or bf16"),
            "weights": (native.set_weights, "exact, f16, int8 or int4"),
            "function": (native.set_function, "a name"),
            "threads": (native.set_threads, "an integer from 0 to 1024"),
            "memory_limit": (native.set_memory_limit, "an integer below 2**64"),
            "seed": (lambda seed: native.set_seed(operator.index(seed) % 2**64), "an integer"),
            "data_folder": (native.set_data_folder, "a path"),
        }
        for name, (apply, wanted) in settings.items():
            # The class has each field's default.
            if (value := getattr(self, name)) is not getattr(Options, name):
                with reading(name, value, wanted):
                    apply(value)
        for name, shape in self.shapes.items():
            with reading("a key of shapes", name, "an input's name"):
                native.set_shape(name, shape)
        for name, array in self.initializers.items():
            with reading("an initializer", name, "named by a string"):
                native.set_initializer(name, array)
        for name, sizes in self.dims.items():
            with reading("an item of dims", (name, sizes), "a name with a size, or with the lowest and the highest"):
                lowest, highest = sizes if isinstance(sizes, Sequence) else (sizes, sizes)
                (native.set_dim_if_present if self.dims_may_be_absent else native.set_dim)(name, lowest, highest)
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


def own_shapes(shapes: Shapes | None) -> dict[str, list[str]]:
    with reading("shapes", shapes, "a dict of names and lists of sizes"):
        return {name: ["?" if size is None else str(size) for size in sizes] for name, sizes in (shapes or {}).items()}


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
