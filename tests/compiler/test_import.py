"""Functions, and what models get away with in ONNX Runtime."""

import numpy as np
import onnx
import pytest

from support import Refusal, assert_matches_onnxruntime, assert_same, compile_model, floats, model_from_text, run_tool

HEADER = '<ir_version: 9, opset_import: ["" : 18, "local" : 1]>'
LOCAL = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'


def test_functions_nest_and_pass_attributes_into_subgraphs():
    model = f"""{HEADER} main (float[n] x, bool c) => (float[n] y) {{
      a = local.outer <slope = 0.5> (x, c)
      y = local.outer(a, c)
    }}
    {LOCAL} outer <slope: float = 0.25> (v, c) => (w) {{ w = local.inner <alpha: float = @slope> (v, c) }}
    {LOCAL} inner <alpha> (v, c) => (w) {{
      w = If(c) <then_branch = t () => (float[] p) {{ p = LeakyRelu <alpha: float = @alpha> (v) }},
                 else_branch = e () => (float[] q) {{ q = Abs(v) }}>
    }}"""
    compiled = compile_model(model)
    x = floats(9)
    assert_same(compiled.run({"x": x, "c": True}), [np.where(x < 0, x / 8, x)])
    assert_same(compiled.run({"x": x, "c": False}), [abs(x)])


def test_a_function_passes_an_omitted_input_on():
    model = f"""{HEADER} main (float[n, m] x) => (float[] y) {{ y = local.total(x) }}
    {LOCAL} total (v, axes) => (w) {{ w = ReduceSum(v, axes) }}"""
    x = floats(2, 3)
    assert_same(compile_model(model).run({"x": x}), [x.sum(keepdims=True)])


def test_a_function_that_calls_itself_is_refused():
    model = f"""{HEADER} main (float[n] x) => (float[n] y) {{ y = local.again(x) }}
    {LOCAL} again (v) => (w) {{ w = local.again(v) }}"""
    with pytest.raises(Refusal, match="nested more than 64 deep"):
        compile_model(model)


def test_nodes_in_any_order():
    model = """main (float[n] x, bool c) => (float[n] y) {
      y = Add(b, a)
      b = If(c) <then_branch = t () => (float[n] p) { p = Neg(late) },
                 else_branch = e () => (float[n] q) { q = Abs(x) }>
      late = Mul(a, a)
      a = Exp(x)
    }"""
    x = floats(4)
    assert_same(compile_model(model).run({"x": x, "c": True}), [np.exp(x) - np.exp(2 * x)])


def test_a_cycle_is_refused():
    with pytest.raises(Refusal, match="nothing before it computes its input"):
        compile_model("main (float[n] x) => (float[n] y) { y = Add(x, z)  z = Neg(y) }")


@pytest.mark.parametrize("empty", [(0,), (0, 7), (5, 0), (0, 3)])
def test_an_empty_operand_of_concat_need_not_fit(empty):
    text = "main (float[n, 3] x) => (float[] y) { y = Concat <axis = 0> (none, x, none, x) }"
    x = floats(2, 3)
    compiled = compile_model(model_from_text(text, weights={"none": floats(*empty)}))
    assert_same(compiled.run({"x": x}), [np.concatenate([x, x])])


def test_a_growing_tensor_may_start_as_an_empty_vector():
    compiled = compile_model("""main (float[k] first, float[n, 3] x, int64 turns) => (float[] y) {
      y = Loop(turns, "", first) <body = l (int64 i, bool go, float[] v) => (bool go, float[] w) {
        w = Concat <axis = 0> (v, x) }>
    }""")
    x = floats(2, 3)
    assert_same(compiled.run({"first": floats(0), "x": x, "turns": 3}), [np.tile(x, (3, 1))])
    assert_same(compiled.run({"first": floats(0), "x": x, "turns": 0}), [floats(0)])
    with pytest.raises(Refusal, match=r"node 'w' \(Concat\): cannot join \[4\] to a tensor of higher rank"):
        compiled.run({"first": floats(4), "x": x, "turns": 1})


def sparse_model(indices):
    def sparse(name, positions):
        values = onnx.numpy_helper.from_array(np.float32([5, 7]), name)
        return onnx.helper.make_sparse_tensor(values, onnx.numpy_helper.from_array(np.int64(positions)), [2, 3])

    model = model_from_text("main (float[2, 3] x) => (float[2, 3] y) { y = Sum(x, w, c) }")
    model.graph.sparse_initializer.append(sparse("w", indices))
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["c"], sparse_value=sparse("c", [[0, 0], [1, 2]])))
    return model


def test_sparse_tensors():
    x = floats(2, 3)
    assert_same(compile_model(sparse_model([1, 3])).run({"x": x}), [x + np.float32([[5, 5, 0], [7, 0, 7]])])
    with pytest.raises(Refusal, match=r"the sparse tensor 'w' of shape \[2, 3\] has the index 6"):
        compile_model(sparse_model([1, 6]))


def test_reshape_of_empty_tensors():
    model = "main (float[n, m] x, int64[3] shape) => (float[] y) { y = Reshape(x, shape) }"
    runs = [((0, 4), [0, 2, 2]), ((0, 4), [-1, 2, 2]), ((3, 0), [0, 0, 5]), ((2, 6), [0, -1, 3])]
    compiled = assert_matches_onnxruntime(model, *({"x": floats(*size), "shape": shape} for size, shape in runs))
    for shape in ([5, -1, 1], [-1, -1, 1], [2, 6, -2]):
        with pytest.raises(Refusal, match=r"node 'y' \(Reshape\): cannot reshape \[2, 6\]"):
            compiled.run({"x": floats(2, 6), "shape": shape})


def test_split_at_run_time():
    model = "main (float[n] x, int64[k] split) => (float[] a, float[] b) { a, b = Split(x, split) }"
    compiled = assert_matches_onnxruntime(model, *({"x": floats(5), "split": split} for split in ([0, 5], [3, 2])))
    with pytest.raises(Refusal, match=r"cannot split an axis of size 5 into \[3, 3\]"):
        compiled.run({"x": floats(5), "split": [3, 3]})


def test_every_symbol_has_an_expression_or_an_origin():
    model = """main (float[m, n] x, int64 turns) => (float[] y) {
      p = MatMul(x, w)
      y = Loop(turns, "", p) <body = l (int64 i, bool go, float[] v) => (bool go, float[] longer) {
        longer = Concat <axis = 0> (v, p) }>
    }"""
    compiled = compile_model(model_from_text(model, weights={"w": floats(12, 24)}))
    symbols = run_tool("vm-dump", compiled.path, "--shapes").split("symbols:")[1].strip().splitlines()
    assert [line.strip() for line in symbols[:2]] == ["m, from input 'x' axis 0", "n = 12, from input 'x' axis 1"]
    assert [line.split(", from ")[1] for line in symbols[2:]] == ["node 'y' (Loop)"] * 3


def test_what_no_output_needs_is_no_reason_to_refuse():
    text = f"""{HEADER} main (float[n] x) => (float[n] y) <string[1] words = {{"a b"}}> {{
        y = Neg (x)
        matches = RegexFullMatch <pattern = "a"> (words)
        spare = local.Unused (x) }}
    {LOCAL} Unused (a) => (b) {{ b = NoSuchOperator (a) }}"""
    x = floats(3)
    assert_same(compile_model(onnx.parser.parse_model(text)).run({"x": x}), [-x])


def test_an_empty_part_of_a_concat_may_have_any_other_sizes():
    model = "main (float[?, ?] a, float[?, ?] b) => (float[] y) { y = Concat <axis = 0> (a, b) }"
    shapes = [((0, 0), (2, 3)), ((4, 2), (0, 7)), ((1, 3), (2, 3))]
    compiled = assert_matches_onnxruntime(model, *({"a": floats(*a), "b": floats(*b)} for a, b in shapes))
    with pytest.raises(Refusal, match="Concat"):
        compiled.run({"a": floats(1, 2), "b": floats(1, 3)})
