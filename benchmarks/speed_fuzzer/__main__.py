"""Times random chains of operators beside ONNX Runtime, on one thread, and prints the slow ones, shrunk.

The exit status is 1 if there is one.
"""

import argparse
import math
import statistics
import sys
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnxruntime.capi import onnxruntime_pybind11_state as peer_errors

from benchmarks.catalogue.model import Shape, format_shape
from benchmarks.duel import Duel, Result
from benchmarks.speed_fuzzer.graph import Chain, UnfitError
from benchmarks.speed_fuzzer.steps import STEPS, UNARY

SHAPES: list[Shape] = [
    *[(1, 3, 224, 224), (1, 16, 112, 112), (1, 64, 56, 56), (1, 256, 28, 28), (4, 32, 37, 53), (1, 512, 14, 14)],
    *[(1, 8, 16, 32, 32), (1, 12, 128, 64), (1, 160, 160, 3)],
    *[(1, 128, 768), (4, 77, 384), (1, 80, 3000), (1, 256, 500), (1, 8400, 21), (64, 32, 32)],
    *[(512, 512), (1, 50257), (8, 16000), (4096, 40), (30000, 4), (100, 1000), (200000,)],
]
HEAVY = ["Conv", "Conv", "MatMul", "Transpose", "Transpose", "Add", "Slice", "Concat", "Softmax", "Resize", "Flatten"]
MOST_DRAWS = 500
MOST_ELEMENTS = 1 << 22
SLOWEST_RATIO = 0.8
SHORTEST_SECONDS = 50e-6


@dataclass(frozen=True)
class Case:
    shape: Shape
    symbolic_axes: int
    steps: tuple[tuple[str, int], ...]
    """Each with the seed of its choices."""

    def chain(self) -> Chain:
        chain = Chain(self.shape)
        for name, seed in self.steps:
            chain.add(STEPS[name], seed)
            chain.require(math.prod(chain.shape) <= MOST_ELEMENTS)
        return chain

    def race(self, seconds: float = 0.02) -> Result | None:
        """None if the steps do not fit, or ONNX Runtime refuses them."""
        try:
            chain = self.chain()
            return Duel(chain.model(self.symbolic_axes).SerializeToString()).race(chain.feeds, seconds)
        except (UnfitError, peer_errors.Fail, peer_errors.InvalidArgument, peer_errors.NotImplemented):
            return None

    def is_slow(self) -> bool:
        return is_slow(self.race(0.1))

    def grown(self) -> "Case":
        """Four times the elements, along the longest axis."""
        longest = int(np.argmax(self.shape))
        return replace(self, shape=tuple(size * 4 if k == longest else size for k, size in enumerate(self.shape)))

    def shrunk(self) -> "Case":
        """Without the first and last steps that the slowness does not need."""
        if len(self.steps) == 1:
            return self
        second_shape = replace(self, steps=self.steps[:1]).chain().shape
        for smaller in (replace(self, steps=self.steps[:-1]), Case(second_shape, self.symbolic_axes, self.steps[1:])):
            if smaller.is_slow():
                return smaller.shrunk()
        return self


def is_slow(result: Result | None) -> bool:
    return result is not None and result.ratio < SLOWEST_RATIO and result.seconds >= SHORTEST_SECONDS


def case_of(seed: int) -> Case:
    """Even seeds go through the operators one by one, and odd ones chain two to four."""
    random, names = np.random.default_rng(seed), list(STEPS)
    others = [name for name in names if name not in UNARY.split()]
    for _ in range(MOST_DRAWS):
        shape = SHAPES[random.integers(len(SHAPES))]
        chosen = [names[seed // 2 % len(names)]]
        if seed % 2:
            chosen = [str(random.choice(HEAVY if random.integers(2) else others)) for _ in range(random.integers(2, 5))]
        # Exporters leave the batch open, or that and the lengths, or everything.
        symbolic_axes = int(random.choice([0, 1, 0b11101 if len(shape) > 3 else 0b11, 0b11111]))
        case = Case(shape, symbolic_axes, tuple((name, int(random.integers(1 << 30))) for name in chosen))
        try:
            case.chain()
        except UnfitError:
            continue
        return case
    raise RuntimeError(f"no shape fits {chosen}")


def report(seed: int, case: Case) -> None:
    if result := case.race(0.1):
        chain = case.chain()
        graph = chain.model(case.symbolic_axes).graph
        print(f"seed {seed}: {result.ratio:.2f}x, {result.seconds * 1e6:.0f} us at {format_shape(case.shape)}")
        inputs = (onnx.helper.printable_value_info(each) for each in graph.input)
        print("    ", "; ".join([*inputs, *(f"{each.name}: {describe(each)}" for each in graph.initializer)]))
        for node in graph.node:
            print("    ", onnx.printer.to_text(node).strip(), flush=True)


def describe(constant: onnx.TensorProto) -> str:
    array = onnx.numpy_helper.to_array(constant)
    return str(array.tolist()) if array.size <= 8 else f"{array.dtype}[{format_shape(array.shape)}]"


def main() -> bool:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed_fuzzer", description=__doc__)
    parser.add_argument("first", type=int, help="seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--step", type=int, default=1, help="2 takes only single operators, or only chains")
    arguments = parser.parse_args()
    singles, slow = [], 0
    for seed in range(arguments.first, arguments.first + arguments.count * arguments.step, arguments.step):
        case = case_of(seed)
        for size in (case, case.grown()):
            result = size.race()
            if result and size is case and len(case.steps) == 1:
                singles.append(result.ratio)
            if is_slow(result) and size.is_slow():
                report(seed, size.shrunk())
                slow += 1
                break
    print(f"{slow} of {arguments.count} seeds are under {SLOWEST_RATIO}x")
    if singles:
        print(f"{len(singles)} single operators: {statistics.geometric_mean(singles):.2f}x, worst {min(singles):.2f}x")
    return slow == 0


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
