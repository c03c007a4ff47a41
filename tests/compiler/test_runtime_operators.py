"""The operators that ONNX Runtime's optimiser puts into models, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from support import Refusal, assert_matches_onnxruntime, compile_model, floats, integers


def model_of(operator, inputs, outputs, feeds, domain="com.microsoft", opset=18, **attributes):
    """One node. `inputs` maps each name to its declared sizes, and a name that starts with _ is left out."""
    names = ["" if name.startswith("_") else name for name in inputs]
    node = onnx.helper.make_node(operator, names, outputs, domain=domain, **attributes)
    declared = [
        onnx.helper.make_tensor_value_info(
            name,
            onnx.helper.np_dtype_to_tensor_dtype(np.asarray(feeds[name]).dtype),
            [int(size) if size.isdigit() else size for size in inputs[name].split()],
        )
        for name in names
        if name
    ]
    results = [onnx.ValueInfoProto(name=name) for name in outputs if name]
    opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(
        onnx.helper.make_graph([node], "g", declared, results), opset_imports=opsets, ir_version=10
    )


def feeds_for(inputs, sizes, **given):
    def generated(seed, shape):
        return floats(*(int(size) if size.isdigit() else sizes[size] for size in shape.split()), seed=seed)

    return {
        name: given[name] if name in given else generated(seed, shape)
        for seed, (name, shape) in enumerate(inputs.items())
        if not name.startswith("_")
    }


def check(operator, inputs, outputs, *all_feeds, **attributes):
    return assert_matches_onnxruntime(model_of(operator, inputs, outputs, all_feeds[0], **attributes), *all_feeds)


def int32(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize(
    ("operator", "inputs", "outputs", "attributes"),
    [
        ("Gelu", {"x": "b s 24"}, ["y"], {}),
        ("BiasGelu", {"x": "b s 24", "bias": "24"}, ["y"], {}),
        ("FastGelu", {"x": "b s 24", "bias": "24"}, ["y"], {}),
        ("QuickGelu", {"x": "b s 24"}, ["y"], {}),
        (
            "SkipLayerNormalization",
            {"x": "b s 24", "skip": "s 24", "g": "24", "c": "24", "d": "24"},
            ["y", "", "", "t"],
            {},
        ),
        ("SkipSimplifiedLayerNormalization", {"x": "b s 24", "skip": "b s 24", "g": "24"}, ["y", "", "", "t"], {}),
        ("SimplifiedLayerNormalization", {"x": "b s 24", "g": "24"}, ["y", "r"], {"domain": ""}),
        ("LayerNormalization", {"x": "b s 24", "g": "24", "c": "24"}, ["y"], {"domain": "", "opset": 12}),
        ("FusedMatMul", {"x": "b 24 s", "w": "b 5 24"}, ["y"], {"transA": 1, "transB": 1, "alpha": 0.5}),
        ("FusedMatMul", {"x": "s b 2 24", "w": "5 b 2 24"}, ["y"], {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
    ],
)
def test_merged_operators(operator, inputs, outputs, attributes):
    check(operator, inputs, outputs, *(feeds_for(inputs, {"b": b, "s": s}) for b, s in [(1, 1), (3, 7)]), **attributes)


def test_embeddings_with_their_norm():
    inputs = {"ids": "b s", "kinds": "b s", "w": "50 24", "p": "9 24", "k": "2 24", "g": "24", "c": "24", "mask": "b s"}
    ids, kinds = (integers(0, end, 2, 5, dtype=np.int32) for end in (50, 2))
    feeds = feeds_for(inputs, {}, ids=ids, kinds=kinds, mask=int32([1, 1, 1, 0, 0], [1] * 5))
    compiled = check("EmbedLayerNormalization", inputs, ["y", "lengths", "total"], feeds)
    long = np.zeros((1, 10), np.int32)
    with pytest.raises(Refusal, match="the position 9 is outside the model's table of 9"):
        compiled.run(feeds | {"ids": long, "kinds": long, "mask": long})


@pytest.mark.parametrize(
    ("shape", "mask"),
    [
        ("b", int32(5, 3)),
        ("n", int32(5, 4, 0, 2)),
        ("b s", int32([1, 1, 1, 0, 0], [0, 1, 1, 1, 1])),
        ("b s s", integers(0, 2, 2, 5, 5, dtype=np.int32) | np.eye(5, dtype=np.int32)),
    ],
)
def test_attention_masks(shape, mask):
    inputs = {"x": "b s 8", "w": "8 40", "c": "40", "mask": shape, "_past": "", "bias": "1 2 s s"}
    feeds = feeds_for(inputs, {"b": 2, "s": 5}, mask=mask)
    compiled = check("Attention", inputs, ["y"], feeds, num_heads=2, qkv_hidden_sizes=[12, 12, 16])
    assert compiled.composites == ["attention"]


def test_attention_with_a_past():
    inputs = {"x": "b s 8", "w": "8 24", "c": "24", "_mask": "", "past": "2 b 2 p 4"}
    all_feeds = [feeds_for(inputs, {"b": 2, "s": s, "p": p}) for s, p in [(5, 0), (1, 5), (3, 4)]]
    check("Attention", inputs, ["y", "present"], *all_feeds, num_heads=2, unidirectional=1, scale=0.3)


@pytest.mark.parametrize(
    ("inputs", "outputs", "attributes"),
    [
        ({"q": "b s 8", "k": "b t 8", "v": "b t 12", "c": "28", "mask": "b t"}, ["y"], {"mask_filter_value": -2.0}),
        ({"q": "b s 8", "k": "b 2 t 4", "v": "b 2 t 4", "c": "24", "_mask": "", "bias": "b 1 s t"}, ["y"], {}),
        (
            {"q": "b s 8", "k": "b s 8", "v": "b s 8", "_c": "", "_m": "", "_b": "", "pk": "b 2 t 4", "pv": "b 2 t 4"},
            ["y", "keys", "values"],
            {"unidirectional": 1},
        ),
    ],
)
def test_multi_head_attention(inputs, outputs, attributes):
    mask = int32([1, 1, 0], [0, 1, 1])
    all_feeds = [feeds_for(inputs, {"b": 2, "s": s, "t": 3}, mask=mask) for s in (1, 4)]
    compiled = check("MultiHeadAttention", inputs, outputs, *all_feeds, num_heads=2, **attributes)
    assert compiled.composites == ["attention"]


def test_packed_operands_mean_the_same_as_separate_ones():
    packed = floats(2, 5, 2, 3, 4)
    parts = {name: packed[:, :, :, i].reshape(2, 5, 8) for i, name in enumerate("qkv")}
    want = check("MultiHeadAttention", dict.fromkeys("qkv", "b s 8"), ["y"], parts, num_heads=2).run(parts)
    for inputs, feeds in [
        ({"q": "b s 2 3 4"}, {"q": packed}),
        ({"q": "b s 8", "k": "b s 2 2 4"}, {"q": parts["q"], "k": packed[:, :, :, 1:]}),
    ]:
        got = compile_model(model_of("MultiHeadAttention", inputs, ["y"], feeds, num_heads=2)).run(feeds)
        np.testing.assert_allclose(got[0], want[0], 1e-5, 1e-6)


GROUPED = {"q": "b s 64", "k": "b s 32", "v": "b s 32", "pk": "b 2 p 16", "pv": "b 2 p 16", "last": "b", "total": ""}
TABLES = {"cos": "20 8", "sin": "20 8"}


def grouped_feeds(inputs, fresh, past, total, *last):
    sizes = {"b": len(last), "s": fresh, "p": past, "t": total}
    return feeds_for(inputs, sizes, last=int32(*last), total=np.int32(total))


@pytest.mark.parametrize(
    ("inputs", "attributes"),
    [
        (GROUPED, {}),
        (GROUPED | TABLES, {"do_rotary": 1, "local_window_size": 3}),
        (GROUPED | TABLES, {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0, "scale": 0.4}),
        (GROUPED | {"_c": "", "_s": "", "_p": "", "bias": "b 1 s t", "sink": "4"}, {}),
        ({"q": "b s 128", "_k": "", "_v": ""} | dict(list(GROUPED.items())[3:]), {"smooth_softmax": 1}),
    ],
)
def test_group_query_attention(inputs, attributes):
    calls = [(5, 0, 5, 4, 4), (1, 5, 6, 5, 5), (1, 6, 7, 6, 2), (3, 4, 7, 6), (1, 12, 4, 3)]
    all_feeds = [grouped_feeds(inputs, *call) for call in calls]
    check("GroupQueryAttention", inputs, ["y", "keys", "values"], *all_feeds, num_heads=4, kv_num_heads=2, **attributes)


def test_group_query_attention_gives_0_for_a_row_that_its_bias_hides():
    inputs = GROUPED | {"_c": "", "_s": "", "_p": "", "bias": "b 1 s t"}
    all_feeds = [grouped_feeds(inputs, *call) for call in [(5, 0, 5, 4, 4), (1, 5, 6, 5, 5)]]
    for feeds in all_feeds:
        feeds["bias"][0, :, :, : feeds["bias"].shape[3] * 2 // 3] = -np.inf
        feeds["bias"][1, :, -1] = -np.inf
    check("GroupQueryAttention", inputs, ["y", "keys", "values"], *all_feeds, num_heads=4, kv_num_heads=2)


def test_group_query_attention_names_what_does_not_fit():
    inputs = GROUPED | TABLES
    feeds = grouped_feeds(inputs, 1, 20, 21, 20)
    model = model_of("GroupQueryAttention", inputs, ["y", "a", "c"], feeds, num_heads=4, kv_num_heads=2, do_rotary=1)
    compiled = compile_model(model)
    with pytest.raises(Refusal, match="the position 20 is outside the model's table of 20"):
        compiled.run(feeds)
    with pytest.raises(Refusal, match="its cache has 3 positions, but a sequence needs 5"):
        compiled.run(grouped_feeds(inputs, 1, 3, 6, 5))
    with pytest.raises(Refusal, match="do not fit 1 new tokens and a total length of 4"):
        compiled.run(grouped_feeds(inputs, 1, 3, 4, 9))


@pytest.mark.parametrize(
    ("inputs", "attributes"),
    [
        ({"x": "b s 32", "at": "b s", "cos": "20 8", "sin": "20 8"}, {}),
        ({"x": "b 3 s 16", "at": "1", "cos": "20 8", "sin": "20 8"}, {"interleaved": 1}),
        ({"x": "b s 32", "at": "b s", "cos": "20 3", "sin": "20 3"}, {"num_heads": 2, "rotary_embedding_dim": 6}),
        ({"x": "b 3 s 64", "cos": "20 32", "sin": "20 32", "at": "b s"}, {"domain": "", "opset": 23}),
    ],
)
def test_rotary_embedding(inputs, attributes):
    positions = np.array([4]) if inputs["at"] == "1" else integers(0, 20, 2, 5)
    check("RotaryEmbedding", inputs, ["y"], feeds_for(inputs, {"b": 2, "s": 5}, at=positions), **attributes)


def test_an_unknown_attribute_is_not_ignored():
    feeds = {"x": floats(4)}
    with pytest.raises(Refusal, match="approximate"):
        compile_model(model_of("Gelu", {"x": "4"}, ["y"], feeds, approximate="tanh"))
