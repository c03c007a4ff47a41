"""The operator of keep.c, written in Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import vmx


class Keep(vmx.Operator):
    domain, name = "com.example", "Keep"

    def infer_types(self, node: vmx.Node, inputs: Sequence[Any]) -> list[vmx.TensorType]:
        return [vmx.TensorType(inputs[0].dtype, rank=1)]

    def infer_shapes(self, node: vmx.Node, inputs: Sequence[Any]) -> list[list[int]]:
        return [[(inputs[0] > node.attributes["threshold"]).sum()]]

    def compute(self, node: vmx.Node, inputs: Sequence[Any]) -> list[Any]:
        return [inputs[0][inputs[0] > node.attributes["threshold"]]]


if __name__ == "__main__":
    model = vmx.load(Path(__file__).with_name("model.onnxtxt"), operators=[Keep()])
    print(model.run({"x": [0, 3, 0.5, 1]})[0])
