"""Sequences and optionals as inputs and outputs."""

import numpy as np
import pytest

import vmx
from support import assert_same, floats, model_from_text


def test_a_sequence_is_a_list_of_arrays():
    model = model_from_text("""main (seq(float[?]) s, float[n, 2] x) => (seq(float[]) longer, int64 length) {
        longer = SequenceInsert(s, x)
        length = SequenceLength(s)
    }""")
    session = vmx.InferenceSession(model)
    assert [(each.name, each.type) for each in session.get_inputs()] == [
        ("s", "seq(tensor(float))"),
        ("x", "tensor(float)"),
    ]
    x = floats(3, 2)
    for sequence in ([], [floats(4), floats(0), floats(1)]):
        longer, length = session.run(None, {"s": sequence, "x": x})
        assert_same(longer, [*sequence, x])
        assert length == len(sequence)
    assert session.run(["length"], {"s": [[1, 2], [3]], "x": x}) == [2]
    with pytest.raises(vmx.InvalidArgumentError, match="must have rank 1"):
        session.run(None, {"s": [x], "x": x})
    with pytest.raises(vmx.InvalidArgumentError, match="holds float32, but is given int64"):
        session.run(None, {"s": [np.arange(2)], "x": x})
    with pytest.raises(vmx.InvalidArgumentError, match="takes a list of arrays"):
        session.run(None, {"s": x, "x": x})


def test_a_missing_optional_is_none():
    text = """main (optional(float[n, 2]) o, float[n] x) => (optional(float[n, 2]) same, bool has) {
        same = Identity(o)
        has = OptionalHasElement(o)
    }"""
    model = vmx.load(model_from_text(text))
    assert model.run([None, floats(3)]) == [None, False]
    assert_same(model.run([floats(3, 2), floats(3)]), [floats(3, 2), np.array(True)])
