"""Compiling ahead of time."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from vmx import _native
from vmx._errors import reading
from vmx._operators import Operator
from vmx._options import (
    Dims,
    Options,
    Shapes,
    absolute_paths,
    as_path,
    own_dims,
    own_operators,
    own_shapes,
    path_or_bytes,
)
from vmx._remarks import Remark, take_remarks
from vmx._types import ModelSource, PathLike


def compile(
    model: ModelSource | Mapping[str, PathLike],
    output: PathLike,
    *,
    target: str = "portable",
    weights: str = "exact",
    precision: str = "tf32",
    operators: Sequence[Operator] = (),
    plugins: Sequence[PathLike] = (),
    dims: Dims | None = None,
    ignore_dim_names: bool = False,
    winograd: bool = True,
    composites: Sequence[PathLike] = (),
    dump_ir: PathLike | None = None,
    shapes: Shapes | None = None,
    exact_reshape: bool = False,
    explain: bool | Callable[[list[Remark]], object] = False,
) -> Path:
    """Compiles an ONNX model into the file `output`, and returns its path. The options are those of vm-compile.

    A mapping of names to paths gives a file of several functions. `dims` maps a dimension's name to its size, or to
    its lowest and highest. `explain` prints the kernel of each heavy operation, or is a function that gets that list.
    """
    native = Options(
        own_dims(dims),
        ignore_dim_names,
        own_operators(operators),
        absolute_paths("plugins", plugins),
        absolute_paths("composites", composites),
        precision=precision,
        winograd=winograd,
        weights=weights,
        shapes=own_shapes(shapes),
        exact_reshape=exact_reshape,
    ).to_native()
    with reading("target", target, "names with commas between them"):
        for each in target.split(","):
            native.add_target(each)
    if dump_ir is not None:
        with reading("dump_ir", dump_ir, "a path"):
            native.set_dump_ir(as_path(dump_ir))
    with reading("output", output, "a path"):
        written = as_path(output)
    collected: list[_native.RemarkFields] = []
    native.collect_remarks(collected)
    if isinstance(model, Mapping):
        with reading("the model", model, "a dict of names and paths"):
            functions = [(_as_name(name), as_path(path)) for name, path in model.items()]
        _native.compile_functions(functions, written, native)
    else:
        _native.compile(path_or_bytes(model), written, native)
    remarks = take_remarks(collected)
    if callable(explain):
        explain(remarks)
    elif explain:
        print("\n".join(map(str, remarks)) or "no heavy operations")
    return written


def explain(model: ModelSource | Mapping[str, PathLike], **options: Any) -> list[Remark]:
    """Says which kernel each heavy operation gets, and why no faster one. It takes the keywords of `compile`."""
    import tempfile  # here, since it would add milliseconds to every import of vmx

    remarks: list[Remark] = []
    with tempfile.TemporaryDirectory() as folder:
        compile(model, Path(folder, "model.vmx"), explain=remarks.extend, **options)
    return remarks


def _as_name(name: object) -> str:
    """Raises TypeError for whatever the native module would not take as text."""
    if not isinstance(name, str) or name != name.encode(errors="ignore").decode():
        raise TypeError("a name must be Unicode text")
    return name
