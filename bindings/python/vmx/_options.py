"""The options that compiling and loading share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from vmx import _native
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
        native = _native.Options().set_ignore_dim_names(self.ignore_dim_names).set_verify(self.verify)
        native.set_device(self.device).set_precision(self.precision).set_winograd(self.winograd)
        for name, sizes in self.dims.items():
            lowest, highest = sizes if isinstance(sizes, Sequence) else (sizes, sizes)
            native.set_dim(name, lowest, highest)
        for each in self.operators:
            native.add_operator(each.domain, each.name, Bridge(each))
        for path in self.plugins:
            native.add_plugin(path)
        for path in self.composites:
            native.add_composites(path)
        return native


def absolute_paths(paths: Sequence[PathLike]) -> tuple[Path, ...]:
    return tuple(Path(path).absolute() for path in ([paths] if isinstance(paths, str) else paths))


def path_or_bytes(model: ModelSource) -> Path | bytes:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    return model.SerializeToString() if hasattr(model, "SerializeToString") else Path(model).absolute()
