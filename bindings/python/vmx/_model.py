"""Loading and running."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from vmx import _native
from vmx._devices import add_nvidia_packages
from vmx._errors import InvalidArgumentError, UnsupportedError, reading, refuse
from vmx._operators import Operator
from vmx._options import Dims, Options, Shapes, absolute_paths, own_dims, own_operators, own_shapes, path_or_bytes
from vmx._remarks import take_remarks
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
    _config_entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Accepts one of onnxruntime's tuning entries."""
        with reading("the key", key, "a string"):
            self._config_entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        with reading("the key", key, "one that has been added"):
            return self._config_entries[key]

    def add_active_adapter(self, adapter: object) -> None:
        raise UnsupportedError("VMX has no LoRA adapters; give their weights as inputs of the run")


class Model:
    """A loaded model, from `vmx.load`. Many threads may run it at once. It pickles as its source and options."""

    def __init__(self, source: Path | bytes, options: Options) -> None:
        self._source, self._options = source, options
        self._remarks: list[_native.RemarkFields] = []
        native = options.to_native()
        native.collect_remarks(self._remarks)
        self._session = _native.Session(source, native)
        take_remarks(self._remarks)

        self.inputs, self.initializers, self.outputs = (
            [TensorInfo(*each) for each in values] for values in self._session.signature()
        )
        self.functions = self._session.functions()
        self.metadata = ModelMetadata(*self._session.metadata())
        self.target = self._session.target()
        if self.target == "cuda":
            add_nvidia_packages()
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
        profile: "list[_native.Launch] | None" = None,
    ) -> list[Any]:
        """Takes the inputs by name or in order, and returns the named outputs, or else all of them.

        An input is a NumPy array, any DLPack tensor, a number or nested lists of numbers or strings.
        A sequence is a list of arrays, a map is a dict, and a missing optional is None or is left out.

        On CUDA, `stream` is the CUstream to run in. `keep_on_device` says which outputs are DeviceTensors
        and not NumPy arrays: all, none or those named. By default all are if an input lies on the device.

        `profile` is a list that gets each launch: its kernel, its ONNX nodes, and its start and length in seconds.
        """
        values = self._in_order(inputs)
        positions = None if outputs is None else self._positions_of("outputs", outputs)
        stays = None if keep_on_device is None else self._staying(keep_on_device)
        if stream is not None:
            with reading("stream", stream, "the address of a CUstream"):
                stream = _native.as_stream(stream)
        if profile is not None and not isinstance(profile, list):
            raise InvalidArgumentError(f"profile must be a list, not {type(profile).__name__}")
        results = self._session.run(values, run_options, stream, stays, profile)
        if self._remarks:  # of a variant
            take_remarks(self._remarks)
        return [results[position] for position in positions] if positions else results

    def dry_run(self, inputs: Inputs) -> Plan:
        """Finds the outputs' shapes and the arena's size without running a kernel. A tuple stands for a shape."""
        return Plan(*self._session.dry_run(self._in_order(inputs)))

    def trim(self) -> None:
        """Gives up the memory and the threads that are kept for later runs."""
        self._session.trim()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._source, self._options)

    def _in_order(self, inputs: Inputs) -> list[Any]:
        names = self._input_names
        if type(inputs) is dict or isinstance(inputs, Mapping):
            try:
                values = [inputs[name] for name in names]
                if len(inputs) == len(names):
                    return values
            except KeyError:
                pass
            every = names + [each.name for each in self.initializers]
            if unknown := [name for name in inputs if name not in every]:
                raise InvalidArgumentError(f"the model has no input {_quoted(unknown)}; it has {_quoted(names)}")
            if missing := [each.name for each in self.inputs if each.name not in inputs and not each.optional]:
                raise InvalidArgumentError(f"input {_quoted(missing)} is missing")
            return [inputs.get(name) for name in every]
        if not isinstance(inputs, list | tuple):
            raise InvalidArgumentError(f"the inputs must be a dict or a list, not {type(inputs).__name__}")
        if len(inputs) != len(names):
            raise InvalidArgumentError(f"the model has the inputs {_quoted(names)}, but the call has {len(inputs)}")
        return list(inputs)

    def _staying(self, kept: bool | Collection[str]) -> list[bool]:
        positions = range(len(self.outputs)) if kept is True else set(self._positions_of("keep_on_device", kept))
        return [position in positions for position in range(len(self.outputs))]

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
    shapes: Shapes | None = None,
    ignore_dim_names: bool = False,
    composites: Sequence[PathLike] = (),
    winograd: bool | None = None,
    precision: str | None = None,
    weights: str | None = None,
) -> Model:
    """Maps a .vmx file, or compiles an ONNX model; either may be a path or bytes. `device` is cpu, cuda or cuda:N.

    `threads` (0: one for each physical core) and `memory_limit` (bytes, or a size such as "2G"; 0: none) hold for each
    run. `seed` starts the stream of the random operators, and `verify` checks a .vmx's weights. From `dims` on, the
    keywords are those of `compile`, for an ONNX model. With None, the last three heed the environment.
    """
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
        weights,
        own_shapes(shapes),
        function=function,
        threads=threads,
        memory_limit=limit_in_bytes("memory_limit", memory_limit),
        seed=seed,
    )
    return Model(path_or_bytes(model), options)


def limit_in_bytes(subject: str, limit: int | str) -> int:
    if isinstance(limit, str):
        limit = parse_bytes(subject, limit)
    with reading(subject, limit, "a number of bytes"):
        if limit < 0:
            raise InvalidArgumentError(f"the memory limit is {limit}, but cannot be negative")
    return limit
