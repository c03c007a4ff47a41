"""The stand-in for NVIDIA's driver and cuBLASLt. driver/standin.h describes what it offers to tests."""

import ctypes
import functools
import os
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "build/tests/cuda"
LIBRARY = FOLDER / "libcuda.so.1"
IS_IN_USE = "VMX_TEST_GPU" not in os.environ


def install():
    """Makes this process and its children use the stand-in, unless VMX_TEST_GPU asks for the real driver."""
    if IS_IN_USE:
        os.environ["VMX_CUDA_DRIVER"] = os.environ["VMX_CUBLASLT"] = str(LIBRARY)


@functools.cache
def library():
    loaded = ctypes.CDLL(str(LIBRARY))
    loaded.standinCounter.restype = ctypes.c_int64
    return loaded


def count(name):
    return library().standinCounter(name.encode())


def change(setting, value):
    library().standinSet(setting.encode(), ctypes.c_int64(value))


def fail_call(name, successes, result):
    library().standinFailCall(name.encode(), ctypes.c_int64(successes), result)


def reset():
    library().standinReset()
