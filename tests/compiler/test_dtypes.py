"""The narrow dtypes, against ml_dtypes, on the x86-64 level that has no instructions for them."""

import numpy as np
import onnx
import pytest

import vmx
from support import model_from_text

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
FLOATS = "FLOAT16 BFLOAT16 FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ FLOAT6E2M3 FLOAT6E3M2 FLOAT4E2M1"
BITS = {"FLOAT16": 16, "BFLOAT16": 16, "FLOAT6E2M3": 6, "FLOAT6E3M2": 6, "FLOAT4E2M1": 4}


def load(text, folder, weights=None):
    return vmx.load(vmx.compile(model_from_text(text, 28, weights), folder / "model.vmx", target="x86-64-v2"))


def number_and_dtype(name):
    number = onnx.TensorProto.DataType.Value(name)
    return number, onnx.helper.tensor_dtype_to_np_dtype(number)


@pytest.mark.parametrize("name", FLOATS.split())
def test_every_value_and_every_tie(name, tmp_path):
    number, dtype = number_and_dtype(name)
    codes = np.arange(2 ** BITS.get(name, 8)).astype(f"u{dtype.itemsize}").view(dtype)
    values = codes.astype(np.float32)
    finite = np.unique(values[np.isfinite(values)])
    ties = np.append(finite[:-1] + np.diff(finite) / 2, finite[-1] + (finite[-1] - finite[-2]) / 2)
    x = np.concatenate([values, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [np.inf, -3e38, -1e-45]])
    x = x.astype(np.float32)
    model = load(
        f"""main (float[n] x) => (float[n] y, float[m] z) {{
              y = Cast <to = {number}, saturate = 0> (x)
              z = Cast <to = 1> (w)
            }}""",
        tmp_path,
        {"w": codes},
    )
    y, z = model.run([x])
    np.testing.assert_array_equal(z, values)
    want = x.astype(dtype)
    np.testing.assert_array_equal(y.astype(np.float32), want.astype(np.float32))
    assert y[~np.isnan(want)].tobytes() == want[~np.isnan(want)].tobytes()


@pytest.mark.parametrize("name", ["INT4", "UINT4", "INT2", "UINT2"])
def test_narrow_integers_wrap_and_unpack(name, tmp_path):
    number, dtype = number_and_dtype(name)
    x = np.arange(-20, 21, dtype=np.int32)
    text = f"main (int32[n] x) => (int32[n] y, float[m] z) {{ t = Cast <to = {number}> (x) y = Cast <to = 6> (t)"
    y, z = load(text + " z = Cast <to = 1> (w) }", tmp_path, {"w": x.astype(dtype)}).run([x])
    assert y.tolist() == z.tolist() == x.astype(dtype).astype(np.int32).tolist()


@pytest.mark.parametrize("name", ["FLOAT16", "BFLOAT16"])
def test_bfloat16_is_rounded_after_each_operator_and_float16_at_the_end(name, tmp_path):
    _, dtype = number_and_dtype(name)
    a, b = np.random.default_rng(0).integers(0, 2**16, (2, 9999), np.uint16).view(dtype)
    vector = f"{name.lower()}[n]"
    model = load(f"main ({vector} a, {vector} b) => ({vector} y) {{ p = Mul(a, b) y = Add(p, a) }}", tmp_path)
    want = (a.astype(np.float32) * b + a).astype(dtype) if name == "FLOAT16" else a * b + a
    np.testing.assert_array_equal(model.run([a, b])[0].astype(np.float32), want.astype(np.float32))


def test_float64_is_rounded_once(tmp_path):
    model = load("main (double[n] x) => (float16[n] y) { y = Cast <to = 10> (x) }", tmp_path)
    assert model.run([np.array([1 + 2.0**-11 + 2.0**-40])])[0] == 1 + 2.0**-10
