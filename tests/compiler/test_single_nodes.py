"""ONNX Runtime's quantised, fused and experimental operators and those of ai.onnx.ml, against ONNX Runtime."""

import numpy as np
import pytest

import vmx
from support import assert_same, floats, integers, run_onnxruntime
from support.compiled import DEVICE
from support.single_nodes import EXPERTS, ML, MODES, PAIRS, SINGLES, Given, Single, stumps


def run(single, device=DEVICE):
    return vmx.load(single.model(), device=device, precision="fp32").run(single.feeds())


def expected_of(single):
    return run_onnxruntime(single.model().SerializeToString(), single.feeds())[0]


def with_float_experts(single):
    attributes = dict(single.attributes)
    bits = attributes.pop("expert_weight_bits", 4)
    attributes.pop("block_size", None)
    operands = single.operands + [None] * 6
    layers = []
    for layer in range(2):
        codes, scales, bias = operands[2 + 3 * layer : 5 + 3 * layer]
        if bits == 4:
            codes = np.stack([codes & 15, codes >> 4], -1).reshape(*codes.shape[:2], -1)
        scales, zeros = np.atleast_3d(scales), operands[11 + layer]
        blocks = codes.reshape(*scales.shape, -1).astype(np.float32) - (
            2 ** (bits - 1) if zeros is None else zeros[..., None]
        )
        layers += [(blocks * scales[..., None]).reshape(codes.shape), bias]
    return Single("MoE", operands[:2] + layers, attributes | {"normalize_routing_weights": 1})


def check(single, device=DEVICE):
    for got, want in zip(run(single, device), expected_of(single), strict=True):
        if single.operator == "QMoE" and "block_size" in single.attributes:  # both round the activations, differently
            (exact,) = expected_of(with_float_experts(single))
            assert np.linalg.norm(got - exact) <= 1.5 * np.linalg.norm(want - exact) < 0.02 * np.linalg.norm(exact)
        elif want.dtype in (np.uint8, np.int8):  # the last bit of a float decides how a few halves are rounded
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            assert np.abs(got.astype(int) - want).max() <= 1
            assert np.mean(got != want) < 0.05
        else:
            assert_same([got], [want])


@pytest.mark.parametrize("single", SINGLES, ids=lambda single: single.operator)
def test_it_gives_what_onnxruntime_gives(single):
    check(single)


@pytest.mark.parametrize("single", [EXPERTS[0], next(each for each in SINGLES if "Tree" in each.operator)])
def test_experts_and_trees_run_on_cuda(single):
    check(single, "cuda")


@pytest.mark.parametrize(
    ("operator", "kernel"),
    [
        *(
            (name, "matmul u8s8")
            for name in ("QGemm", "MatMulIntegerToFloat", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM", "QAttention")
        ),
        ("QLinearConv", "conv u8s8"),
        ("MoE", "matmul f32"),
        ("QMoE", "matmul of 4-bit blocks by f32"),
    ],
)
def test_products_get_tuned_kernels(operator, kernel):
    remarks = vmx.explain(next(each for each in SINGLES if each.operator == operator).model(), target="native")
    assert kernel in [remark.kernel for remark in remarks]
    assert not any(remark.is_fallback for remark in remarks)


def test_an_expert_that_no_token_chose_is_not_run():
    launches = []
    vmx.load(EXPERTS[0].model()).run([floats(1, 64), floats(1, 6)], profile=launches)
    assert sum(kernel.startswith("matmul") for kernel, *_ in launches) == 2 * 2


# ONNX Runtime's CPU build lacks the next three forms, so they are checked against plainer ones.

WEIGHTS = [floats(8, 24), floats(24)]


def attention(x, *others, outputs=1, **attributes):
    return run(Single("Attention", [Given(x), *WEIGHTS, *others], {"num_heads": 2} | attributes, outputs))


def test_attention_writes_into_a_shared_buffer():
    x, buffer = floats(2, 2, 8), floats(2, 2, 2, 9, 4)
    y, present = attention(x, None, buffer[:, :, :, :3], outputs=2, unidirectional=1)
    shared = attention(
        x, None, buffer, None, Given(np.int32([3])), outputs=2, unidirectional=1, past_present_share_buffer=1
    )
    assert_same(shared, [y, np.concatenate([present, buffer[:, :, :, 5:]], 3)])
    with pytest.raises(vmx.InvalidArgumentError, match="its past has room for 9 positions, but needs 10"):
        attention(x, None, buffer, None, Given(np.int32([8])), past_present_share_buffer=1)


def test_attention_cuts_a_mask_of_four_axes_to_size():
    x, mask = floats(2, 5, 8), integers(0, 2, 2, 1, 9, 9, dtype=np.int32) | np.eye(9, dtype=np.int32)
    assert_same(attention(x, mask), attention(x, mask[:, 0, :5, :5]))


def test_attention_rotates_queries_and_keys():
    x = floats(2, 5, 8)
    query, key, value = np.split(x @ WEIGHTS[0] + WEIGHTS[1], 3, 2)
    angles = np.float32(np.arange(5)[:, None] / 10000 ** (np.arange(2) / 2))
    turned = [
        run(Single("RotaryEmbedding", [Given(each), np.array([0]), np.cos(angles), np.sin(angles)]))[0]
        for each in (query, key)
    ]
    assert_same(
        attention(x, do_rotary=1),
        run(Single("MultiHeadAttention", list(map(Given, [*turned, value])), {"num_heads": 2})),
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0] * 2}, "a tree has a cycle"),
        ({"nodes_falsenodeids": [7, 0, 0] * 2}, "tree 0 has no node 7"),
        ({"nodes_featureids": [2] * 6}, r"test the features 2 to 2, but its input has shape \[.*, 2\]"),
        ({"target_ids": [1] * 4}, "a leaf is for target 1, but there are 1"),
        ({"nodes_modes": ["LEAF"]}, "'nodes_modes' has 1 entries, but needs 6"),
    ],
)
def test_invalid_trees_are_named(change, message):
    attributes = stumps("target", MODES[:2], [0], floats(4)) | {"n_targets": 1} | change
    with pytest.raises(vmx.InvalidModelError, match=f"TreeEnsembleRegressor.*{message}"):
        run(Single("TreeEnsembleRegressor", [Given(PAIRS)], attributes, domain=ML))
