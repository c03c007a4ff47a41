"""The C API through ctypes, since the package vmx is built for one version of Python and a bundle must suit any."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, byref, c_int, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p
from pathlib import Path

import torch

from benchmarks.gpu import BUNDLE

CPU, CUDA = 1, 2
LIBRARY = ctypes.CDLL(str(BUNDLE / "lib/libvmx.so"))
LIBRARY.vmx_status_message.restype = ctypes.c_char_p


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int),
        ("device_id", c_int),
        ("ndim", c_int),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


def call(name: str, *arguments: object) -> None:
    function = getattr(LIBRARY, name)
    function.restype = c_void_p
    if status := function(*arguments):
        raise RuntimeError(LIBRARY.vmx_status_message(c_void_p(status)).decode())


def view_of(tensor: torch.Tensor) -> DLTensor:
    """Of a contiguous tensor of floats or signed integers, which must outlive it."""
    device = CUDA if tensor.is_cuda else CPU
    code, shape = 2 * tensor.is_floating_point(), (c_int64 * tensor.dim())(*tensor.shape)
    return DLTensor(tensor.data_ptr(), device, 0, tensor.dim(), code, 8 * tensor.element_size(), 1, shape)


class Context:
    """On CUDA it runs in the default stream, as PyTorch does, and leaves its outputs on the device."""

    def __init__(self, path: Path, outputs: int, device: str = "cuda") -> None:
        options, program, self._handle = c_void_p(), c_void_p(), c_void_p()
        call("vmx_options_create", byref(options))
        call("vmx_options_set_device", options, device.encode())
        call("vmx_program_load", bytes(path), options, byref(program))
        call("vmx_context_create", program, None, byref(self._handle))
        self._outputs = [POINTER(DLTensor)() for _ in range(outputs)]
        if device == "cuda":
            call("vmx_context_set_stream", self._handle, None)
            for index in range(outputs):
                call("vmx_context_set_output_device", self._handle, c_size_t(index), CUDA)

    def set_threads(self, threads: int) -> None:
        call("vmx_context_set_threads", self._handle, threads)

    def run(self, inputs: Sequence[DLTensor]) -> list[DLTensor]:
        """The outputs last until the next run returns."""
        call("vmx_run", self._handle, (DLTensor * len(inputs))(*inputs), c_size_t(len(inputs)))
        for index, output in enumerate(self._outputs):
            call("vmx_context_output", self._handle, c_size_t(index), byref(output))
        return [output.contents for output in self._outputs]


def fetch(tensor: DLTensor) -> torch.Tensor:
    floats = torch.empty(tensor.shape[: tensor.ndim])
    call("vmx_cuda_fetch", byref(tensor), None, c_void_p(floats.data_ptr()))
    return floats
