"""Compiling, loading and running."""

import operator
import os
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from vmx import _cache, _containers, _native
from vmx._errors import InvalidArgumentError, reading, refuse
from vmx._operators import Operator
from vmx._options import Dims, Options, absolute_paths, as_path, own_dims, own_operators, path_or_bytes
from vmx._remarks import Remark, collecting
from vmx._sizes import parse_bytes
from vmx._types import ModelMetadata, ModelSource, PathLike, Plan, TensorInfo

Inputs: TypeAlias = Mapping[str, Any] | Sequence[Any]


@dataclass(slots=True)
class RunOptions:
    """Setting `terminate` to True, from any thread, cancels the runs that were given this object."""

    terminate: bool = False
    # These only tune onnxruntime.
    log_severity_level: int = 2
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Accepts one of onnxruntime's tuning entries."""


@dataclass(frozen=True)
class ContextOptions:
    function: str | None
    threads: int
    memory_limit: int
    seed: int | None


class Model:
    """A loaded model, from `vmx.load`. Many threads may run it at once. It pickles as its source and options."""

    def __init__(self, source: Path | bytes, options: Options, context_options: ContextOptions) -> None:
        self._source, self._options, self._context_options = source, options, context_options
        self._program = _cache.load(source, options)
        self._runners_made = 0
        # Each run takes a runner out and puts it back, which a deque makes safe without a lock.
        self._idle = deque([self._new_runner()], maxlen=max(8, os.cpu_count() or 1))

        inputs, outputs = self._idle[0].signature()
        self.inputs = _containers.grouped([TensorInfo(*each) for each in inputs])
        self.outputs = _containers.grouped([TensorInfo(*each) for each in outputs])
        self._has_containers = len(self.inputs) + len(self.outputs) < len(inputs) + len(outputs)
        self.functions = self._program.functions()
        self.metadata = ModelMetadata(*self._program.metadata())
        self.target = self._program.target()
        self._input_names = [each.name for each in self.inputs]
        self._output_positions = {each.name: index for index, each in enumerate(self.outputs)}

    def run(
        self,
        inputs: Inputs,
        outputs: Sequence[str] | None = None,
        run_options: RunOptions | None = None,
        *,
        stream: int | None = None,
        keep_on_device: bool | Collection[str] | None = None,
    ) -> list[Any]:
        """Takes the inputs by name or in order, and returns the named outputs, or else all of them.

        An input is a NumPy array, any DLPack tensor, a number or nested lists of numbers.
        A sequence is a list of arrays, and a missing optional is None.

        On CUDA, `stream` is the CUstream to run in. `keep_on_device` says which outputs are DeviceTensors
        and not NumPy arrays: all, none or those named. By default all are if an input lies on the device.
        """
        values = self._in_order(inputs)
        if self._has_containers:
            values = _containers.to_tensors(self.inputs, values)
        positions = None if outputs is None else self._positions_of("outputs", outputs)
        stays = None if keep_on_device is None and not self._has_containers else self._staying(keep_on_device)
        if stream is not None:
            with reading("stream", stream, "the address of a CUstream"):
                stream = _native.as_stream(stream)
        runner = self._take_runner()
        try:
            results = runner.run(values, run_options, stream, stays)
        finally:
            self._idle.append(runner)
        if self._has_containers:
            results = _containers.from_tensors(self.outputs, results)
        return [results[position] for position in positions] if positions else results

    def dry_run(self, inputs: Inputs) -> Plan:
        """Finds the outputs' shapes and the arena's size without running a kernel. A tuple stands for a shape."""
        values = _containers.to_tensors(self.inputs, self._in_order(inputs))
        runner = self._take_runner()
        try:
            return Plan(*runner.dry_run(values))
        finally:
            self._idle.append(runner)

    def trim(self) -> None:
        """Gives up the memory and the threads that are kept for later runs."""
        self._idle.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._source, self._options, self._context_options)

    def _take_runner(self) -> _native.Runner:
        try:
            return self._idle.pop()
        except IndexError:
            return self._new_runner()

    def _new_runner(self) -> _native.Runner:
        options = self._context_options
        with reading("function", options.function, "a name"):
            runner = _native.Runner(self._program, options.function)
        with reading("threads", options.threads, "an integer from 0 to 1024"):
            runner.set_threads(options.threads)
        with reading("memory_limit", options.memory_limit, "an integer below 2**64"):
            runner.set_memory_limit(options.memory_limit)
        if options.seed is not None:
            with reading("seed", options.seed, "an integer"):
                runner.set_seed((operator.index(options.seed) + self._runners_made) % 2**64)
        self._runners_made += 1
        return runner

    def _in_order(self, inputs: Inputs) -> list[Any]:
        names = self._input_names
        if type(inputs) is dict or isinstance(inputs, Mapping):
            try:
                values = [inputs[name] for name in names]
                if len(inputs) == len(names):
                    return values
            except KeyError:
                pass
            if unknown := [name for name in inputs if name not in names]:
                raise InvalidArgumentError(f"the model has no input {_quoted(unknown)}; it has {_quoted(names)}")
            raise InvalidArgumentError(f"input {_quoted(name for name in names if name not in inputs)} is missing")
        if not isinstance(inputs, list | tuple):
            raise InvalidArgumentError(f"the inputs must be a dict or a list, not {type(inputs).__name__}")
        if len(inputs) != len(names):
            raise InvalidArgumentError(f"the model has the inputs {_quoted(names)}, but the call has {len(inputs)}")
        return list(inputs)

    def _staying(self, kept: bool | Collection[str] | None) -> list[bool]:
        """For each tensor that the function gives. Sequences and optionals always go to the host."""
        positions = range(len(self.outputs)) if kept is True else set(self._positions_of("keep_on_device", kept))
        stays = []
        for position, output in enumerate(self.outputs):
            tensors = 1 + output.sequence + output.optional
            stays += [tensors == 1 and position in positions] * tensors
        return stays

    def _positions_of(self, subject: str, outputs: Any) -> list[int]:
        try:
            return [self._output_positions[name] for name in outputs or ()]
        except KeyError as error:
            known = _quoted(self._output_positions)
            raise InvalidArgumentError(f"the model has no output {error}; it has {known}") from None
        except (TypeError, ValueError) as error:
            refuse(f"{subject} must be a list of the outputs' names", error)


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "none"


def load(
    model: ModelSource,
    *,
    device: str = "cpu",
    function: str | None = None,
    threads: int = 0,
    memory_limit: int | str = 0,
    seed: int | None = None,
    verify: bool = False,
    operators: Sequence[Operator] = (),
    plugins: Sequence[PathLike] = (),
    dims: Dims | None = None,
    ignore_dim_names: bool = False,
    winograd: bool = True,
    composites: Sequence[PathLike] = (),
    precision: str = "tf32",
) -> Model:
    """Maps a .vmx file, or compiles an ONNX model; either may be a path or bytes. `device` is cpu, cuda or cuda:N.

    `threads` (0: one for each physical core) and `memory_limit` (bytes, or a size such as "2G"; 0: none) hold for each
    run. `seed` starts the stream of the random operators, and `verify` checks a .vmx's weights. The last four are those
    of `compile`, for an ONNX model.
    """
    if isinstance(memory_limit, str):
        memory_limit = parse_bytes("memory_limit", memory_limit)
    with reading("memory_limit", memory_limit, "a number of bytes"):
        if memory_limit < 0:
            raise InvalidArgumentError(f"the memory limit is {memory_limit}, but cannot be negative")
    options = Options(
        own_dims(dims),
        ignore_dim_names,
        own_operators(operators),
        absolute_paths("plugins", plugins),
        absolute_paths("composites", composites),
        verify,
        device,
        precision,
        winograd,
    )
    return Model(path_or_bytes(model), options, ContextOptions(function, threads, memory_limit, seed))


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
    ).to_native()
    with reading("target", target, "names with commas between them"):
        for each in target.split(","):
            native.add_target(each)
    with reading("weights", weights, "exact, f16, int8 or int4"):
        native.set_weights(weights)
    if dump_ir is not None:
        with reading("dump_ir", dump_ir, "a path"):
            native.set_dump_ir(as_path(dump_ir))
    with reading("output", output, "a path"):
        written = as_path(output)
    with collecting(native) as remarks:
        if isinstance(model, Mapping):
            with reading("the model", model, "a dict of names and paths"):
                functions = [(_as_name(name), as_path(path)) for name, path in model.items()]
            _native.compile_functions(functions, written, native)
        else:
            _native.compile(path_or_bytes(model), written, native)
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
