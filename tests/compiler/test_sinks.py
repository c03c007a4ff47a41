"""A softmax with one more column, which is cut off again, is still part of an attention."""

import numpy as np
import pytest

from support import assert_matches_onnxruntime, floats, model_from_text

INTEGERS = {"zero": [0], "one": [1], "minus": [-1], "most": [2**62], "pads": [0, 0, 0, 0, 0, 1]}
WEIGHTS = {name: np.int64(values) for name, values in INTEGERS.items()} | {"sinks": np.float32([[[3]], [[-2]], [[90]]])}
COLUMN = "rows = Shape<end = -1>(s) size = Concat<axis = 0>(rows, one) column = Expand(sinks, size)"
SPELLINGS = {
    "last": f"""{COLUMN} all = Concat<axis = -1>(s, column) top = ReduceMax(all, minus) low = Sub(all, top)
        p = Softmax(low) w = Slice(p, zero, minus, minus)""",
    "first": f"{COLUMN} all = Concat<axis = -1>(column, s) p = Softmax(all) w = Slice(p, one, most, minus)",
    "padded": "all = Pad(s, pads) p = Softmax(all) w = Slice(p, zero, minus, minus)",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_attention_with_a_sink(spelling):
    text = f"""main (float[3, m, 16] q, float[3, n, 16] k, float[m, n] mask) => (float[] y) {{
        t = Transpose<perm = [0, 2, 1]>(k) products = MatMul(q, t) s = Add(products, mask) {SPELLINGS[spelling]}
        y = MatMul(w, k) }}"""

    def feeds(queries, keys):
        mask = np.triu(np.full((queries, keys), -np.inf, "f"), keys - queries + 1)
        return {"q": floats(3, queries, 16) / 3, "k": floats(3, keys, 16), "mask": mask}

    all_feeds = feeds(30, 70), feeds(30, 20), feeds(1, 9), feeds(1, 2100)
    kernels = ["attention", "attention_decoding", "attention_joining"]
    assert_matches_onnxruntime(model_from_text(text, weights=WEIGHTS), *all_feeds, kernels=kernels)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_sink_without_attention(spelling):
    text = f"main (float[3, m, n] s) => (float[] w) {{ {SPELLINGS[spelling]} }}"
    compiled = assert_matches_onnxruntime(model_from_text(text, weights=WEIGHTS), {"s": floats(3, 4, 37)})
    assert compiled.device != "cpu" or len(compiled.launches) == 1
