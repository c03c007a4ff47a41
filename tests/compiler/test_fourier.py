"""The DFT is fast for any length, known or not."""

import numpy as np
import pytest

from support import assert_same, compile_model, floats


def check(compiled, length, parts, inverse):
    x = floats(2, length, parts)
    signal = x.astype("d") @ np.array([1, 1j][:parts])
    want = np.fft.ifft(signal) if inverse else np.fft.fft(signal)
    assert_same(compiled.run({"x": x}), [np.stack([want.real, want.imag], 2).astype("f")], 1e-6, 1e-7)
    return x


def dft(length, parts, inverse):
    return compile_model(f"main (float[b, {length}, {parts}] x) => (float[] y) {{ y = DFT<inverse = {inverse}>(x) }}")


@pytest.mark.parametrize(("length", "parts", "inverse"), [(33, 1, 0), (400, 2, 1), (37 * 41, 1, 0), (2 * 1009, 2, 0)])
def test_a_known_length(length, parts, inverse):
    check(dft(length, parts, inverse), length, parts, inverse)


@pytest.mark.parametrize(("parts", "inverse"), [(1, 0), (2, 1)])
def test_an_unknown_length(parts, inverse):
    compiled = dft("n", parts, inverse)
    for length in (1, 2, 9, 16, 19, 32, 1000, 2048):
        check(compiled, length, parts, inverse)


@pytest.mark.parametrize(("declared", "length"), [("n", 65536), ("n", 65537), (65537, 65537)])
def test_the_work_is_far_from_quadratic(declared, length):
    compiled = dft(declared, 1, 0)
    x = check(compiled, length, 1, 0)
    report = compiled.report_on({"x": x}, "--profile", "--trace", compiled.path.with_suffix(".json"))
    assert sum(row["gflops"] * 1e9 * row["seconds"] for row in report["profile"]) < length**2 / 2
