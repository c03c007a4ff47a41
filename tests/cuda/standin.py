"""The stand-in for NVIDIA's driver and cuBLASLt. driver/standin.h describes what it offers to tests."""

import ctypes
import functools
import os
from pathlib import Path

import numpy as np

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
    loaded.standinLastReport.restype = ctypes.c_char_p
    return loaded


def count(name):
    return library().standinCounter(name.encode())


def change(setting, value):
    library().standinSet(setting.encode(), ctypes.c_int64(value))


def fail_call(name, successes, result):
    library().standinFailCall(name.encode(), ctypes.c_int64(successes), result)


def reset():
    library().standinReset()


def call(function, *arguments):
    """Calls the driver as another library would, in the primary context. Integers go as 64 bits."""
    driver, context = library(), ctypes.c_void_p()
    assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    result = getattr(driver, function)(*(ctypes.c_uint64(it) if isinstance(it, int) else it for it in arguments))
    driver.cuCtxPopCurrent_v2(None)
    assert result == 0, driver.standinLastReport().decode()


def make(function, *arguments):
    """The same for a function whose first argument takes a new handle."""
    handle = ctypes.c_uint64()
    call(function, ctypes.byref(handle), *arguments)
    return handle.value


def new_stream():
    """It does not take turns with the default stream."""
    return make("cuStreamCreate", 1)


def upload(array):
    address = make("cuMemAlloc_v2", array.nbytes)
    call("cuMemcpyHtoDAsync_v2", address, array.tobytes(), array.nbytes, 0)
    call("cuStreamSynchronize", 0)
    return address


def download(address, like, stream=0):
    array = np.empty(like.shape, like.dtype)
    call("cuMemcpyDtoHAsync_v2", array.ctypes.data, address, array.nbytes, stream)
    call("cuStreamSynchronize", stream)
    return array
