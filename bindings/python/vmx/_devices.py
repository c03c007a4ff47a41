"""Devices, and onnxruntime's descriptions of where a tensor lies."""

import importlib.util
from dataclasses import dataclass
from enum import IntEnum

from vmx import _native
from vmx._errors import UnsupportedError

OrtAllocatorType = IntEnum("OrtAllocatorType", {"INVALID": -1, "ORT_DEVICE_ALLOCATOR": 0, "ORT_ARENA_ALLOCATOR": 1})
OrtMemType = IntEnum("OrtMemType", {"CPU_INPUT": -2, "CPU_OUTPUT": -1, "CPU": -1, "DEFAULT": 0})
OrtMemoryInfoDeviceType = IntEnum("OrtMemoryInfoDeviceType", "CPU GPU FPGA NPU", start=0)
OrtDeviceMemoryType = IntEnum("OrtDeviceMemoryType", {"DEFAULT": 0, "HOST_ACCESSIBLE": 5})
OrtDeviceVendorId = IntEnum(
    "OrtDeviceVendorId",
    {
        "NONE": 0,
        "AMD": 0x1002,
        "NVIDIA": 0x10DE,
        "ARM": 0x13B5,
        "MICROSOFT": 0x1414,
        "HUAWEI": 0x19E5,
        "QUALCOMM": 0x5143,
        "INTEL": 0x8086,
    },
)


def add_nvidia_packages() -> None:
    """Lets the runtime find a cuBLASLt that pip has installed."""
    package = importlib.util.find_spec("nvidia")
    for folder in (package and package.submodule_search_locations) or ():
        _native.add_cuda_package_folder(folder)


def cuda_ordinal(device_type: str, device_id: int) -> int | None:
    """None for the CPU."""
    if str(device_type).lower() not in ("cpu", "cuda", "gpu"):
        raise UnsupportedError(f"VMX has no device {device_type!r}; use cpu or cuda")
    return None if device_type.lower() == "cpu" else device_id or 0


@dataclass(frozen=True)
class OrtDevice:
    _ordinal: int | None

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        return OrtDevice(cuda_ordinal(ort_device_name, device_id))

    def device_id(self) -> int:
        return self._ordinal or 0

    def device_type(self) -> int:
        return 0 if self._ordinal is None else 1

    def device_vendor_id(self) -> int:
        return OrtDeviceVendorId.NONE if self._ordinal is None else OrtDeviceVendorId.NVIDIA

    def device_mem_type(self) -> int:
        return OrtDeviceMemoryType.DEFAULT


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: int = OrtAllocatorType.ORT_DEVICE_ALLOCATOR
    device_id: int = 0
    mem_type: int = OrtMemType.DEFAULT

    @staticmethod
    def create_v2(name: str, device_type: int, vendor_id: int, device_id: int, *tuning: object) -> "OrtMemoryInfo":
        return OrtMemoryInfo(name, device_id=device_id)

    @property
    def device_mem_type(self) -> int:
        return OrtDeviceMemoryType.DEFAULT

    @property
    def device_vendor_id(self) -> int:
        return OrtDeviceVendorId.NVIDIA if self.name == "Cuda" else OrtDeviceVendorId.NONE
