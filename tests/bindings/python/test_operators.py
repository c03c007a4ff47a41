import runpy
import sys

import numpy as np
import pytest

import vmx
from support import BIN, ROOT, model_from_text

EXAMPLE = ROOT / "examples/custom_operator"
MODEL = EXAMPLE / "model.onnxtxt"
HEADER = '<ir_version: 8, opset_import: ["" : 18, "com.example" : 1]>'
Keep = runpy.run_path(str(EXAMPLE / "keep.py"))["Keep"]


def fail(*_):
    raise KeyError("planted")


def test_output_size_follows_the_data():
    model = vmx.load(MODEL, operators=[Keep()])
    assert model.run([[0, 3, 0.5, 1]])[0].tolist() == [6, 2]
    assert model.run([[0]])[0].tolist() == []


def test_compiled_with_one_implementation_and_run_with_another(tmp_path):
    path = vmx.compile(MODEL, tmp_path / "keep.vmx", target="native", operators=[Keep()])
    assert vmx.load(path, plugins=[BIN.parent / "lib/libkeep.so"]).run([[0, 3]])[0].tolist() == [6]
    with pytest.raises(vmx.UnsupportedError, match=r"not registered: com\.example\.Keep \(node 'keep'\)"):
        vmx.load(path)


def test_attributes_omitted_inputs_and_several_outputs():
    seen = []

    class Describe(vmx.Operator):
        domain, name = "com.example", "Describe"

        def infer_types(self, node, inputs):
            assert inputs == [None, (np.float32, 2)]
            return [(np.int64, 0), (np.float32, 2)]

        def infer_shapes(self, node, inputs):
            return [(), inputs[1].shape[::-1]]

        def compute(self, node, inputs):
            seen.append((node, inputs))
            return [inputs[1].size, inputs[1].T]

    text = """main (float[n, m] x) => (int64 size, float[m, n] y) {
        negated = Neg(x)
        [it] size, y = com.example.Describe <i = 1, f = 0.5, s = "é", ints = [1], strings = ["a", "b"]> ("", negated)
    }"""
    model = vmx.load(model_from_text(HEADER + text), operators=[Describe()])
    assert [each.tolist() for each in model.run([[[1, 2]]])] == [2, [[-1], [-2]]]
    model.run([np.zeros((500, 500), np.float32)])
    node, inputs = seen[0]
    assert node == ("it", {"i": 1, "f": 0.5, "s": "é", "ints": [1], "strings": ["a", "b"]}, 2)
    assert inputs[1].tolist() == [[-1, -2]], "an array that the operator keeps stays valid"


@pytest.mark.parametrize(
    ("method", "flawed", "text"),
    [
        ("infer_shapes", fail, r"the shape function failed: KeyError\('planted'\)"),
        ("infer_shapes", lambda *_: [[-1]], r"the shape \[-1\]"),
        ("infer_shapes", lambda *_: [[1] * 40], "has rank 1, but got a shape of rank 40"),
        ("infer_shapes", lambda *_: [[1.5]], "TypeError"),
        ("infer_shapes", lambda *_: [[2**70]], "the shape function failed"),
        ("compute", fail, r"node 'keep' \(com.example.Keep\): the kernel failed: KeyError"),
        ("compute", lambda *_: None, "must return a list"),
        ("compute", lambda *_: [np.zeros(9)], r"has the shape \(9,\), but \(1,\) was promised"),
    ],
)
def test_model_works_after_a_failure(method, flawed, text):
    keep = Keep()
    model = vmx.load(MODEL, operators=[keep])
    setattr(keep, method, flawed)
    with pytest.raises(vmx.OperatorError, match=text) as caught:
        model.run([[1]])
    assert isinstance(caught.value.__cause__, KeyError) == (flawed is fail)
    delattr(keep, method)
    assert model.run([[1]])[0].tolist() == [2]


@pytest.mark.parametrize("flawed", [fail, lambda *_: [(np.complex64, 1)], lambda *_: [(np.float32, -1)]])
def test_bad_type_function_fails_the_compile(flawed):
    keep = Keep()
    keep.infer_types = flawed
    with pytest.raises(vmx.OperatorError, match="type function"):
        vmx.load(MODEL, operators=[keep])


def test_exit_from_an_operator_is_not_wrapped():
    keep = Keep()
    keep.compute = lambda *_: sys.exit(3)
    with pytest.raises(SystemExit):
        vmx.load(MODEL, operators=[keep]).run([[1]])


def test_composite_goes_to_the_operator_of_its_name():
    class Fused(vmx.Operator):
        domain, name = "com.example", "MulAdd"

        def infer_types(self, node, inputs):
            return [(inputs[0].dtype, max(each.rank for each in inputs))]

        def infer_shapes(self, node, inputs):
            return [np.broadcast_shapes(*(each.shape for each in inputs))]

        def compute(self, node, inputs):
            return [inputs[0] * inputs[1] + inputs[2] + 100]

    model = model_from_text("main (float[n] x, float[n] y) => (float[n] z) { p = Mul(x, y) z = Add(p, x) }")
    composites = [EXAMPLE / "mul_add.onnxtxt"]
    assert vmx.load(model, composites=composites).run([[2], [3]])[0].tolist() == [8]
    assert vmx.load(model, composites=composites, operators=[Fused()]).run([[2], [3]])[0].tolist() == [108]
