"""Operators written in Python."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from vmx._types import Array


class TensorType(NamedTuple):
    """A tensor's type short of its sizes."""

    dtype: npt.DTypeLike
    rank: int


class Node(NamedTuple):
    """One use of an operator in a model."""

    name: str
    attributes: dict[str, Any]
    output_count: int


class Operator(ABC):
    """An operator that VMX lacks, or the replacement for a composite. An omitted input is None.

    Each method returns a sequence with one item for each output, and may be called from several threads.
    """

    domain: str
    name: str

    @abstractmethod
    def infer_types(self, node: Node, inputs: Sequence[Any]) -> Sequence[TensorType]:
        """Gives the outputs' types from the inputs' `TensorType`s. The same inputs must always give the same answer."""

    @abstractmethod
    def infer_shapes(self, node: Node, inputs: Sequence[Any]) -> Sequence[Sequence[int]]:
        """Gives the outputs' shapes from the input arrays, in every run."""

    @abstractmethod
    def compute(self, node: Node, inputs: Sequence[Any]) -> Sequence[npt.ArrayLike]:
        """Gives the outputs, of the types and shapes that the other two methods have promised."""


_Node: TypeAlias = tuple[str, dict[str, Any], int]
_T = TypeVar("_T")


class Bridge:
    """Stands between the native module and an Operator, whose answers it checks."""

    def __init__(self, implementation: Operator) -> None:
        self._implementation = implementation

    def infer_types(self, node: _Node, inputs: list[tuple[Any, int]]) -> list[tuple[str, int]]:
        given = [None if dtype is None else TensorType(dtype, rank) for dtype, rank in inputs]
        answers = _one_for_each_output(node, self._implementation.infer_types(Node(*node), given))
        return [(np.dtype(dtype).name, operator.index(rank)) for dtype, rank in answers]

    def infer_shapes(self, node: _Node, inputs: list[Array | None]) -> list[list[int]]:
        answers = _one_for_each_output(node, self._implementation.infer_shapes(Node(*node), inputs))
        return [[operator.index(size) for size in shape] for shape in answers]

    def compute(self, node: _Node, inputs: list[Array | None], outputs: list[Array]) -> None:
        answers = _one_for_each_output(node, self._implementation.compute(Node(*node), inputs))
        for index, (answer, output) in enumerate(zip(map(np.asarray, answers), outputs, strict=True)):
            if answer.shape != output.shape:
                raise ValueError(f"output {index} has the shape {answer.shape}, but {output.shape} was promised")
            np.copyto(output, answer, casting="same_kind")


def _one_for_each_output(node: _Node, answers: Sequence[_T]) -> Sequence[_T]:
    count = Node(*node).output_count
    if not isinstance(answers, list | tuple) or len(answers) != count:
        raise TypeError(f"it must return a list with one item for each of the node's {count} outputs")
    return answers
