"""Small whole models, which must give the right results and whose kernels NVIDIA's assembler must take."""

import numpy as np
import pytest

from benchmarks.cuda import CASES, counts_of_case
from support import (
    ROOT,
    assert_gives,
    assert_matches_onnxruntime,
    compile_model,
    floats,
    integers,
    networks,
    run_onnxruntime,
)
from tests.cuda.assembler import assemble, toolkit


def bert():
    all_feeds = []
    for batch, length in [(1, 3), (2, 37)]:
        mask = (np.arange(length) < length - np.arange(batch)[:, None] * 5).astype(np.int64)
        ids = integers(0, 64, batch, length)
        all_feeds.append({"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2})
    return ROOT / "tests/models/exports/bert-dynamo-sdpa-opset18.onnx", all_feeds


def resnet():
    return networks.resnet(), [{"images": floats(*shape)} for shape in [(1, 3, 33, 47), (2, 3, 16, 16)]]


def detector():
    return networks.detector(), [{"images": floats(1, 3, *shape)} for shape in [(30, 44), (8, 8)]]


def decoder():
    network = networks.Decoder()
    return network.model, [network.feeds(*shape) for shape in [(1, 9, 0), (2, 1, 140), (1, 6, 11)]]


@pytest.mark.parametrize("make", [bert, resnet, detector, decoder])
def test_in_fp32(make):
    model, all_feeds = make()
    assert_matches_onnxruntime(model, *all_feeds, flags=("--target", "cuda", "--precision", "fp32"))


@pytest.mark.parametrize(("precision", "bits"), [("tf32", 11), ("f16", 11), ("bf16", 8)])
@pytest.mark.parametrize("make", [bert, resnet, decoder])
def test_on_tensor_cores(make, precision, bits):
    """The error may be that of 16 roundings of the largest output."""
    model, all_feeds = make()
    compiled = compile_model(model, "--target", "cuda", "--precision", precision)
    all_outputs = run_onnxruntime(compiled.source, *all_feeds)
    largest = max(float(np.abs(output).max()) for outputs in all_outputs for output in outputs)
    for feeds, want in zip(all_feeds, all_outputs, strict=True):
        assert_gives(compiled, feeds, want, rtol=0, atol=16 * largest * 2.0**-bits)


@pytest.mark.parametrize(
    ("make", "precision"),
    [
        (bert, "tf32"),
        *(
            pytest.param(*each, marks=pytest.mark.full)
            for each in [(bert, "fp32"), (resnet, "f16"), (detector, "tf32"), (decoder, "bf16")]
        ),
    ],
)
def test_kernels_assemble_without_spills(make, precision):
    compiled = compile_model(make()[0], "--target", "cuda", "--precision", precision)
    assemble(compiled.path)


@pytest.mark.full
@pytest.mark.parametrize(
    ("case", "most"), [("matmul and GELU, tf32", 110), ("3x3 convolution, tf32", 150), ("the same, 64 features", 150)]
)
def test_main_loops_are_lean_and_two_blocks_fit(case, most):
    toolkit("ptxas")
    counts = counts_of_case(CASES[case])
    assert counts.for_32_products < most
    assert counts.blocks >= 2
    assert counts.spilled_bytes == 0
