from support import assert_matches_onnxruntime, floats, integers, model_from_text


def test_a_size_is_a_scalar_argument():
    text = """main (float[1, 4, h, w] x) => (float[1, 4, h, w] y) <int64 two = {2}> {
      sizes = Shape (x)
      height = Gather (sizes, two)
      divisor = Cast <to = 1> (height)
      y = Div (x, divisor)
    }"""
    assert len(assert_matches_onnxruntime(text, {"x": floats(1, 4, 3, 5)}, {"x": floats(1, 4, 40, 33)}).launches) == 1


def test_views_between_elementwise_ops_copy_nothing():
    text = """main (float[b, s, 24] x) => (float[?, ?, ?] y)
              <int64[4] split = {0, 0, 3, 8}, int64[3] joined = {0, 0, -1}> {
      heads = Reshape (x, split)
      negated = Neg (heads)
      turned = Transpose <perm = [0, 2, 1, 3]> (negated)
      flat = Reshape (turned, joined)
      y = Relu (flat)
    }"""
    assert len(assert_matches_onnxruntime(text, {"x": floats(1, 1, 24)}, {"x": floats(2, 13, 24)}).launches) == 1


def test_an_embedding_and_its_norm_are_one_launch():
    model = model_from_text(
        """main (int64[b, s] ids) => (float[?, ?, ?] y) {
          rows = Gather (table, ids)
          y = LayerNormalization (rows, scale)
        }""",
        weights={"table": floats(50, 40), "scale": floats(40)},
    )
    assert len(assert_matches_onnxruntime(model, {"ids": integers(-50, 50, 3, 9)}).launches) == 1


def test_queries_keys_and_values_are_one_product():
    model = model_from_text(
        """main (float[b, s, 16] x) => (float[?, ?, ?] y) {
          q = MatMul (x, wq)
          k = MatMul (x, wk)
          v = MatMul (x, wv)
          turned = Transpose <perm = [0, 2, 1]> (k)
          scores = MatMul (q, turned)
          weights = Softmax (scores)
          y = MatMul (weights, v)
        }""",
        weights={"wq": floats(16, 8) / 4, "wk": floats(16, 8, seed=1) / 4, "wv": floats(16, 24) / 4},
    )
    compiled = assert_matches_onnxruntime(model, {"x": floats(2, 11, 16)})
    assert [launch["composites"] for launch in compiled.launches] == [[], ["attention"]]
    assert compiled.launches[0]["nodes"] == ["q", "k", "v"]


def test_a_product_and_its_own_transpose_do_not_fuse_wrongly():
    text = """main (float[n, n] x) => (float[?, ?] y) {
      product = MatMul (x, x)
      turned = Transpose (product)
      y = Sub (product, turned)
    }"""
    assert_matches_onnxruntime(text, {"x": floats(1, 1)}, {"x": floats(19, 19)})


def test_outputs_may_be_inputs_constants_and_each_other():
    text = """main (float[n] x) => (float[?] same, float[2] fixed, float[?] y, float[?] again) <float[2] c = {1, 2}> {
      same = Identity (x)
      fixed = Neg (c)
      y = Abs (x)
      again = Abs (x)
    }"""
    assert_matches_onnxruntime(text, {"x": floats(0)}, {"x": floats(21)})
