"""Fourier transforms, against NumPy's."""

import numpy as np
import pytest

from support import Refusal, assert_same, compile_model, floats, model_from_text


def as_pairs(values):
    return np.stack([values.real, values.imag], -1).astype(np.float32)


@pytest.mark.parametrize(("declared", "lengths"), [("t", [1, 2, 45]), ("400", [400]), ("1088", [1088])])
def test_dft_and_its_inverse(declared, lengths):
    text = f"""main (float[n, {declared}, 2] x) => (float[?, ?, ?] forth, float[?, ?, ?] back) {{
        forth = DFT (x)
        back = DFT <inverse = 1> (x) }}"""
    compiled = compile_model(model_from_text(text, 20))
    for length in lengths:
        x = floats(3, length, 2)
        signal = x.astype(np.float64) @ [1, 1j]
        assert_same(compiled.run({"x": x}), [as_pairs(np.fft.fft(signal)), as_pairs(np.fft.ifft(signal))])


def test_onesided_transforms_of_a_length_given_at_run_time():
    text = """main (float[n, t, 1] x, int64 length) => (float[?, ?, ?] half, float[?, ?, ?] back) {
        half = DFT <onesided = 1> (x, length)
        back = DFT <onesided = 1, inverse = 1> (half, length) }"""
    compiled = compile_model(model_from_text(text, 20))
    x = floats(2, 9, 1)
    for length in (1, 6, 13):
        half = np.fft.rfft(x[..., 0], length)
        back = np.fft.irfft(half, length)[..., None].astype(np.float32)
        assert_same(compiled.run({"x": x, "length": np.int64(length)}), [as_pairs(half), back])
    with pytest.raises(Refusal, match="length is 0"):
        compiled.run({"x": x, "length": np.int64(0)})


def test_stft():
    text = "main (float[n, t, 1] x, int64 step) => (float[?, ?, ?, ?] y) { y = STFT (x, step, window) }"
    window = floats(48)
    compiled = compile_model(model_from_text(text, weights={"window": window}))
    for length, step in [(48, 5), (200, 17)]:
        x = floats(2, length, 1)
        frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 48, axis=1)[:, ::step]
        assert_same(compiled.run({"x": x, "step": np.int64(step)}), [as_pairs(np.fft.rfft(frames * window))])


def test_a_negative_real_bin_has_the_phase_pi_by_pytorchs_exported_atan2():
    text = "main (float[n, t] x, int64 step) => (float[?, ?, ?, ?] y) { y = STFT (x, step, window) }"
    compiled = compile_model(model_from_text(text, weights={"window": np.hanning(20).astype("f")}))
    (y,) = compiled.run({"x": floats(2, 200), "step": np.int64(5)})
    real, imaginary = y[:, :, [0, 10], 0], y[:, :, [0, 10], 1]
    assert np.array_equal(imaginary > 0, real < 0)
    assert np.all(np.abs(imaginary) <= 1e-14 * np.abs(real))


def test_dft_along_an_axis_given_at_run_time():
    text = 'main (float[m, n, 1] x, int64 axis) => (float[m, n, 2] y) { y = DFT (x, "", axis) }'
    compiled = compile_model(model_from_text(text, 20))
    x = floats(3, 5, 1)
    for given, axis in [(0, 0), (-2, 1)]:
        assert_same(compiled.run({"x": x, "axis": np.int64(given)}), [as_pairs(np.fft.fft(x[..., 0], axis=axis))])
    with pytest.raises(Refusal, match="axis 2 is not a signal axis"):
        compiled.run({"x": x, "axis": np.int64(2)})
