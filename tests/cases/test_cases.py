"""Small models with dynamic shapes, each compiled once and run on several sets of inputs.

NAME.onnxtxt is the model, under a comment on what must hold; a line "# flags: ..." there goes to vm-compile.
NAME.npz holds the arrays set<K>_input_<I> and set<K>_output_<I>.
"""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import DEVICES, assert_gives, compile_model

CASES = sorted(Path(__file__).parent.glob("*.onnxtxt"))


def numbered(arrays, prefix):
    return [arrays[f"{prefix}_{index}"] for index in range(sum(key.startswith(f"{prefix}_") for key in arrays))]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
@pytest.mark.parametrize("device", DEVICES)
def test_case(case, device):
    flags = " ".join(re.findall(r"^# flags: (.*)", case.read_text(), re.MULTILINE)).split()
    compiled = compile_model(case, *DEVICES[device], *flags)
    graph = onnx.load(compiled.source).graph
    weights = {tensor.name for tensor in graph.initializer}
    names = [each.name for each in graph.input if each.name not in weights]
    with np.load(case.with_suffix(".npz")) as arrays:
        sets = sorted({key.split("_")[0] for key in arrays})
        assert sets
        for name in sets:
            feeds = dict(zip(names, numbered(arrays, f"{name}_input"), strict=True))
            assert_gives(compiled, feeds, numbered(arrays, f"{name}_output"))
