"""The error bounds of docs/operators.md, on each x86-64 level that this CPU runs."""

import math

import numpy as np
import pytest

from support import Refusal, compile_model, floats, model_from_text

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

erf = np.vectorize(math.erf)
ULPS = {
    "Sin": (np.sin, 1),
    "Cos": (np.cos, 1),
    "Tan": (np.tan, 1),
    "Exp": (np.exp, 2),
    "Log": (np.log, 2),
    "Expm1": (np.expm1, 5),
    "Log1p": (np.log1p, 5),
    "Atan": (np.arctan, 5),
    "Asin": (np.arcsin, 5),
    "Acos": (np.arccos, 5),
    "Sinh": (np.sinh, 5),
    "Cosh": (np.cosh, 5),
    "Asinh": (np.arcsinh, 5),
    "Acosh": (np.arccosh, 5),
    "Atanh": (np.arctanh, 5),
    "Softplus": (lambda x: np.logaddexp(x, 0), 5),
    "Tanh": (np.tanh, 8),
    "Erf": (erf, 8),
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 4),
}


def sweep():
    every_binade = np.arange(0, 2**32, 16411, dtype=np.uint64).astype(np.uint32).view(np.float32)
    near_one = 1 + np.arange(-500, 500) * 2.0**-24
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 3.4028235e38, -3.4028235e38]
    parts = [np.linspace(-105, 105, 50001), np.linspace(-5, 5, 100001), near_one, -near_one, np.arange(999) * np.pi / 2]
    return np.concatenate([every_binade, *parts, special]).astype(np.float32)


def compiled_for(target, text):
    """A function that runs the model, or skips the test if this CPU is too old for it."""
    compiled = compile_model(model_from_text(text, 29), "--target", target)

    def run(**feeds):
        try:
            return compiled.run(feeds)
        except Refusal as refusal:
            if target in str(refusal):
                pytest.skip(str(refusal))
            raise

    return run


def each_of(names, dtype):
    outputs = ", ".join(f"{dtype}[n] y{name}" for name in names)
    return f"main ({dtype}[n] x) => ({outputs}) {{ {' '.join(f'y{name} = {name}(x)' for name in names)} }}"


def ulps(got, want):
    rounded = want.astype(got.dtype)
    same = (got == rounded) | (np.isnan(got) & np.isnan(want))
    return np.where(same, 0, np.nan_to_num(np.abs(got - want) / np.spacing(np.abs(rounded)), nan=np.inf))


def test_elementary_functions(every_level):
    x = sweep()
    exact = x.astype(np.float64)
    *results, gelu = compiled_for(every_level, each_of([*ULPS, "Gelu"], "float"))(x=x)
    beyond = {}
    for (name, (reference, bound)), got in zip(ULPS.items(), results, strict=True):
        want = reference(exact)
        errors = ulps(got, want)
        if name == "Sigmoid":
            errors[(want < 2.0**-126) & (got == 0)] = 0
        if errors.max() > bound:
            beyond[name] = (x[errors.argmax()], errors.max())
    assert not beyond
    want = exact / 2 * (1 + erf(exact / math.sqrt(2)))
    finite = np.isfinite(x)
    assert np.all(np.abs(gelu - want)[finite] <= 4e-7 * np.abs(exact[finite]) + 2e-45)
    np.testing.assert_array_equal(gelu[~finite], want[~finite])


def test_float64_angles_of_any_size():
    nearest_to_a_right_angle = math.ldexp(6381956970095103, 797)
    x = np.append(np.ldexp(floats(4000, dtype=np.float64), np.arange(4000) % 1020), nearest_to_a_right_angle)
    results = compiled_for("native", each_of(["Sin", "Cos"], "double"))(x=x)
    for got, reference in zip(results, [math.sin, math.cos], strict=True):
        assert ulps(got[:-1], np.vectorize(reference)(x[:-1])).max() <= 4
    assert results[1][-1] == -4.687165924254628e-19  # from 1,600 bits of pi; the C library is 8 ulp off


def test_softmax_and_layer_norm(every_level):
    run = compiled_for(
        every_level,
        """main (float[m, n] x, float[n] scale) => (float[m, n] p, float[m, n] y) {
             p = Softmax(x)
             y = LayerNormalization(x, scale)
           }""",
    )
    for columns in (7, 100, 4096):
        rows = [floats(8, columns) * spread + mean for spread in (0.1, 1, 30) for mean in (0, 5, -1000)]
        x = np.concatenate(rows)
        p, y = run(x=x, scale=np.ones(columns, np.float32))
        x = x.astype(np.float64)
        weights = np.exp(x - x.max(1, keepdims=True))
        np.testing.assert_allclose(p, weights / weights.sum(1, keepdims=True), 1e-5, 1e-37)
        mean, deviation = x.mean(1, keepdims=True), np.sqrt(x.var(1, keepdims=True) + 1e-5)
        assert np.all(np.abs(y - (x - mean) / deviation) <= 4e-6 * (1 + np.abs(mean) / deviation))


def test_pow_in_float64(every_level):
    run = compiled_for(every_level, "main (double[n] x, double[n] y) => (double[n] z) { z = Pow(x, y) }")
    roots = np.arange(1.0, 5000)
    exact = [(roots**2, 0.5, roots), (roots**4, 0.25, roots), (-roots, 3, -(roots**3)), (roots**2, 1.5, roots**3)]
    exact += [(np.full(23, 10.0), np.arange(23), [float(10**k) for k in range(23)])]
    exact += [(np.full(2098, 2.0), np.arange(-1074, 1024), np.ldexp(1.0, np.arange(-1074, 1024)))]
    for x, y, want in exact:
        np.testing.assert_array_equal(run(x=x, y=np.full(x.shape, y, "d"))[0], want)

    x = np.exp(floats(20000, dtype="d") * np.logspace(-12, 2, 20000))
    y = np.random.default_rng(0).uniform(-700, 700, x.shape) / np.log(x)
    np.testing.assert_array_max_ulp(run(x=x, y=y)[0], np.array(list(map(math.pow, x, y))), 1)

    special = [0.0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 1e308, -1e308, 5e-324, np.inf, -np.inf, np.nan]
    x, y = (grid.ravel() for grid in np.meshgrid(special, special))
    np.testing.assert_allclose(run(x=x, y=y)[0], np.float_power(x, y), 3e-16)
