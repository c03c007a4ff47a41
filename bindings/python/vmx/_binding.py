"""The stand-in for onnxruntime's IOBinding."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from vmx._devices import cuda_ordinal
from vmx._errors import InvalidArgumentError
from vmx._model import RunOptions
from vmx._types import Array
from vmx._values import OrtValue

if TYPE_CHECKING:
    from vmx._session import InferenceSession


class IOBinding:
    """Inputs are read where they lie. An output that is bound to memory is copied there, so it may be an input's."""

    def __init__(self, session: "InferenceSession") -> None:
        self._input_names = {each.name for each in [*session.get_inputs(), *session.get_overridable_initializers()]}
        self._output_names = {each.name for each in session.get_outputs()}
        self._inputs: dict[str, Any] = {}
        self._places: dict[str, OrtValue | int | None] = {}  # memory, or the ordinal of a GPU, or None for the CPU
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[_known(name, self._input_names, "input")] = arr_on_cpu

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        self.bind_ortvalue_input(
            name, OrtValue._at_address(buffer_ptr, shape, element_type, cuda_ordinal(device_type, device_id))
        )

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[_known(name, self._input_names, "input")] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run gives a new tensor on that device."""
        ordinal = cuda_ordinal(device_type, device_id)
        if buffer_ptr is None:
            self._places[_known(name, self._output_names, "output")] = ordinal
        elif element_type is None or shape is None:
            raise InvalidArgumentError("a buffer needs its element_type and its shape")
        else:
            self.bind_ortvalue_output(name, OrtValue._at_address(buffer_ptr, shape, element_type, ordinal))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._places[_known(name, self._output_names, "output")] = self._results[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        return [self._results.get(name, OrtValue(None)) for name in self._places]

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [each.numpy().copy() if each.is_tensor() else each._held for each in self.get_outputs()]

    def synchronize_inputs(self) -> None:
        """A run follows the default stream, so there is nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """An output waits for its own elements when it is read."""

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()
        self._results.clear()

    def _run(self, session: "InferenceSession", run_options: RunOptions | None) -> None:
        places = self._places
        if not places:
            raise InvalidArgumentError("no output is bound")
        on_device = [
            name
            for name, place in places.items()
            if (place.device_name() == "cuda" if isinstance(place, OrtValue) else place is not None)
        ]
        results = session._run(list(places), self._inputs, run_options, on_device if session._is_on_cuda() else False)
        for (name, place), held in zip(places.items(), results, strict=True):
            result = OrtValue(held)
            if isinstance(place, OrtValue):
                if result.shape() != place.shape():
                    raise InvalidArgumentError(
                        f"output {name!r} has shape {result.shape()}, but is bound to one of {place.shape()}"
                    )
                place.update_inplace(result)
            elif place is not None and result.is_tensor() and result.device_name() == "cpu":
                self._results[name] = OrtValue.ortvalue_from_numpy(held, "cuda", place)
            else:
                self._results[name] = result


def _known(name: str, names: set[str], noun: str) -> str:
    if not isinstance(name, str) or name not in names:
        raise InvalidArgumentError(f"the model has no {noun} {name!r}")
    return name
