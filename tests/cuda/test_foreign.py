"""The stand-in itself, held against PTX that nvcc builds from NVIDIA's headers.

If it and the compiler misread the manuals alike, in a fragment's layout for example, these kernels give wrong results.
"""

import ctypes
import functools
import importlib.metadata
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from support import assert_same, call, floats, integers
from tests.cuda import standin
from tests.cuda.assembler import toolkit

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("driver")]
TYPES = {"tf32": "f", "f16": "e", "bf16": ml_dtypes.bfloat16, "s8": "b", "u8": "B"}


@functools.cache
def module(name):
    cute = importlib.metadata.distribution("nvidia-cutlass").locate_file("cutlass_library/source/include")
    flags = [
        "-std=c++17",
        "-arch=sm_80",
        "-ptx",
        "-DNDEBUG",
        "--expt-relaxed-constexpr",
        "-I",
        cute,
        "-o",
        "/dev/stdout",
    ]
    ptx = call(toolkit("nvcc"), *flags, Path(__file__).parent / f"foreign/{name}.cu")
    # The stand-in is a driver for CUDA 12.0, whatever the toolkit's age.
    return standin.make("cuModuleLoadDataEx", re.sub(r"\.version \S+", ".version 8.0", ptx).encode(), 0, None, None)


def assert_computes(source, kernel, inputs, want, blocks=1):
    function = standin.make("cuModuleGetFunction", module(source), kernel.encode())
    addresses = np.array([standin.upload(array) for array in [*inputs, np.zeros_like(want)]], np.uint64)
    parameters = addresses.ctypes.data + 8 * np.arange(len(addresses))
    standin.call(
        "cuLaunchKernel", function, blocks, 1, 1, 128, 1, 1, 0, 0, ctypes.c_void_p(parameters.ctypes.data), None
    )
    assert_same([standin.download(int(addresses[-1]), want)], [want], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("source", "kernel"),
    [*(("wmma", each) for each in ("tf32", "f16", "bf16")), *(("cute", each) for each in [*TYPES, "f16_transposed"])],
)
def test_matrix_products(source, kernel):
    depth = 32 if source == "wmma" else 64
    dtype = TYPES[kernel.partition("_")[0]]
    a = integers(-128, 128, 32, depth).astype(dtype)
    b = integers(-128, 128, depth, 32, seed=1).astype("b" if kernel == "u8" else dtype)
    want = (a.astype("d") @ b.astype("d")).astype("i" if a.itemsize == 1 else "f")
    assert_computes(source, kernel, [a, b if kernel.endswith("transposed") else b.T], want)


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        ("sum_float32", np.sum),
        ("sum_int32", np.sum),
        ("scan_float32", np.cumsum),
        ("scan_int64", np.cumsum),
        ("sort_float32", np.sort),
        ("histogram_int32", functools.partial(np.bincount, minlength=128)),
    ],
)
def test_block_collectives(kernel, formula):
    dtype = kernel.partition("_")[2]
    x = (np.round(floats(3, 512) * 64) / 8 if dtype == "float32" else integers(0, 128, 3, 512)).astype(dtype)
    assert_computes("cub", kernel, [x], np.array([formula(row) for row in x], dtype), blocks=3)
