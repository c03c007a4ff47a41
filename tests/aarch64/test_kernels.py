"""Arm's kernels under qemu. scripts/test-aarch64 runs far more."""

import re
from collections import Counter

import ml_dtypes
import pytest

from support import (
    Refusal,
    assert_gives,
    assert_matches_onnxruntime,
    compile_model,
    floats,
    integers,
    model_from_text,
    run_onnxruntime,
)
from tests.aarch64.qemu import ARM_BUILD

pytestmark = pytest.mark.skipif(not (ARM_BUILD / "bin/vm-run").exists(), reason="scripts/test-aarch64 has not built it")
ARM = ("--target", "aarch64")
ZIPPED = "a matrix step whose panel is zipped already"
BOTH = """main ({0}[m, 76] x, {0}[1, 24, h, w] image) => ({1}[] y, {1}[] z) {{
    y = {2}(x, matrix)  z = {3}<pads=[1, 1, 1, 1]>(image, filters) }}"""


@pytest.fixture
def instructions(tmp_path, monkeypatch):
    """Gives the names of those that the last run has executed."""
    monkeypatch.setenv("QEMU_LOG", "in_asm")
    monkeypatch.setenv("QEMU_LOG_FILENAME", str(tmp_path / "log"))
    # The bits that tell each apart, and their value.
    encodings = {
        "sdot": (0xFFE0F400, 0x4F80E000),
        "smmla": (0xFFE0FC00, 0x4E80A400),
        "bfmmla": (0xFFE0FC00, 0x6E40EC00),
        "zip1": (0xFFE0FC00, 0x4E803800),
    }

    def names():
        found = set()
        for block in (tmp_path / "log").read_text().split("IN:"):
            words = [int(word, 16) for word in re.findall(r"^0x\w+: +(\w{8})", block, re.MULTILINE)]
            counts = Counter(name for name, (mask, bits) in encodings.items() for word in words if word & mask == bits)
            if not counts.pop("zip1", 0) and counts["smmla"] + counts["bfmmla"] >= 24:
                found.add(ZIPPED)
            found |= set(counts)
        return found

    return names


def test_floats_with_partial_vectors(monkeypatch):
    monkeypatch.setenv("QEMU_CPU", "cortex-a72")
    monkeypatch.setenv("VMX_CHECK_MEMORY", "1")
    text = """main (float[1, 16, h, w] x) => (float[] y) {
        a = Conv<pads=[1, 1, 1, 1]>(x, filters)  b = MaxPool<kernel_shape=[2, 2], pads=[0, 0, 1, 1]>(a)
        c = Softmax(b)  turned = Transpose<perm=[0, 1, 3, 2]>(a)  y = MatMul(c, turned) }"""
    model = model_from_text(text, weights={"filters": floats(19, 16, 3, 3) / 12})
    feeds = ({"x": floats(1, 16, *plane)} for plane in [(1, 1), (5, 7), (22, 26)])
    assert_matches_onnxruntime(model, *feeds, flags=ARM, run_flags=("--threads", 3), kernels=["conv_winograd"])


def test_each_cpu_gets_its_instruction_for_bytes(instructions, monkeypatch):
    weights = {
        "matrix": integers(0, 256, 76, 70, dtype="uint8"),
        "filters": integers(0, 256, 20, 24, 3, 3, dtype="uint8"),
    }
    compiled = compile_model(
        model_from_text(BOTH.format("uint8", "int32", "MatMulInteger", "ConvInteger"), weights=weights), *ARM
    )
    for cpu, rows, height, expected in [
        ("cortex-a72", 23, 5, set()),
        ("neoverse-n1", 23, 5, {"sdot"}),
        ("max", 11, 2, {"sdot", "smmla"}),
        ("max", 23, 2, {"sdot", "smmla", ZIPPED}),
        ("max", 11, 5, {"sdot", "smmla", ZIPPED}),
    ]:
        monkeypatch.setenv("QEMU_CPU", cpu)
        feeds = {"x": integers(0, 256, rows, 76, dtype="B"), "image": integers(0, 256, 1, 24, height, 7, dtype="B")}
        assert_gives(compiled, feeds, *run_onnxruntime(compiled.source, feeds), run_flags=("--threads", 1))
        assert instructions() == expected, cpu


@pytest.mark.parametrize("weights", ["int4", "int8"])
def test_rounded_weights_give_what_they_give_here(weights, monkeypatch):
    text = "main (float[m, 128] x) => (float[] y) { y = MatMul(x, w) }"
    model, feeds = model_from_text(text, weights={"w": floats(128, 70)}), {"x": floats(5, 128)}
    compiled, want = (
        compile_model(model, *ARM, "--weights", weights),
        compile_model(model, "--weights", weights).run(feeds),
    )
    for cpu in ("cortex-a72", "neoverse-n1", "max"):
        monkeypatch.setenv("QEMU_CPU", cpu)
        assert_gives(compiled, feeds, want)


def test_bfloat16_is_used_where_the_cpu_has_it(instructions, monkeypatch):
    def exact_in_16_bits(*shape):
        return (floats(*shape) / 4).astype(ml_dtypes.bfloat16).astype("f")

    weights = {"matrix": exact_in_16_bits(76, 70), "filters": exact_in_16_bits(20, 24, 3, 3)}
    model = model_from_text(BOTH.format("float", "float", "MatMul", "Conv"), weights=weights)
    compiled = compile_model(model, *ARM, "--precision", "bf16")
    for cpu, rows, height, expected in [
        ("neoverse-n1", 23, 5, set()),
        ("max", 11, 2, {"bfmmla"}),
        ("max", 23, 5, {"bfmmla", ZIPPED}),
    ]:
        monkeypatch.setenv("QEMU_CPU", cpu)
        feeds = {"x": exact_in_16_bits(rows, 76), "image": exact_in_16_bits(1, 24, height, 7)}
        assert_gives(compiled, feeds, *run_onnxruntime(compiled.source, feeds), run_flags=("--threads", 1))
        assert instructions() == expected, cpu


@pytest.mark.parametrize("page_bytes", [16384, 65536])
def test_larger_pages(page_bytes, monkeypatch):
    monkeypatch.setenv("QEMU_PAGESIZE", str(page_bytes))
    model = model_from_text(
        "main (float[n] x) => (float[] y) { a = Softmax(x)  b = Concat<axis=0>(a, x)  y = Softmax(b) }"
    )
    for checks in "01":
        monkeypatch.setenv("VMX_CHECK_MEMORY", checks)
        assert_matches_onnxruntime(model, {"x": floats(300_001)}, flags=ARM)


def test_one_file_serves_both_architectures():
    weights, x = floats(300, 256), floats(7, 300)
    model = model_from_text("main (float[m, 300] x) => (float[] y) { y = MatMul(x, w) }", weights={"w": weights})
    compiled = compile_model(model, "--target", "aarch64,native")
    assert compiled.dump["weights"]["bytes"] == weights.nbytes
    for compiled.is_emulated in (True, False):
        assert_gives(compiled, {"x": x}, [x @ weights], atol=1e-4)


def test_a_file_for_another_architecture_is_refused():
    compiled = compile_model("main (float[n] x) => (float[n] y) { y = Relu(x) }")
    compiled.is_emulated = True
    with pytest.raises(Refusal, match="compile it with --target aarch64"):
        compiled.run({"x": floats(3)})
