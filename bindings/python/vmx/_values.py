"""The stand-in for onnxruntime's OrtValue, and its names for types."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from vmx._devices import OrtMemoryInfo, cuda_ordinal
from vmx._errors import InvalidArgumentError, UnsupportedError, reading
from vmx._native import DeviceTensor
from vmx._types import Array, numpy_dtype

_BY_ONNX_NUMBER = dict(
    enumerate(
        (
            *("float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool", "float16", "float64"),
            *("uint32", "uint64", "complex64", "complex128", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz"),
            *("float8_e5m2", "float8_e5m2fnuz", "uint4", "int4", "float4_e2m1fn", "float8_e8m0fnu", "uint2", "int2"),
        ),
        start=1,
    )
)
_SPELLINGS = {"float32": "float", "float64": "double", "float8_e8m0fnu": "float8e8m0"}
_SPELLINGS |= {"float4_e2m1fn": "float4e2m1", "float6_e2m3fn": "float6e2m3", "float6_e3m2fn": "float6e3m2"}


def spelled(dtype: str) -> str:
    """An element type as ONNX spells it: "float" for float32."""
    return _SPELLINGS.get(dtype, dtype.replace("_", ""))


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """From a NumPy type or ONNX's number for one."""
    with reading("the element type", element_type, "a NumPy type or ONNX's number for one"):
        return numpy_dtype(_BY_ONNX_NUMBER[element_type]) if isinstance(element_type, int) else np.dtype(element_type)


def _name_of(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind in "OSU" else dtype.name


def _type_of(held: Any) -> str:
    if isinstance(held, dict):
        key, value = next(iter(held.items()), (0, 0.0))
        element = "string" if isinstance(value, str) else "float"
        return f"map({'string' if isinstance(key, str) else 'int64'},tensor({element}))"
    if isinstance(held, list):
        return f"seq({_type_of(held[0]) if held else 'tensor(float)'})"
    return f"tensor({spelled(_name_of(held.dtype))})"


class OrtValue:
    """A tensor on the CPU or a GPU, a sequence, a map, or nothing."""

    def __init__(self, held: Any, owner: object = None) -> None:
        self._held = held  # as Model.run takes and gives it
        self._owner = owner

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """On the CPU it shares the array's memory, if that is contiguous."""
        array = np.asarray(numpy_obj, order="C")
        if cuda_ordinal(device_type, device_id) is None:
            return cls(array)
        value = cls.ortvalue_from_shape_and_type(array.shape, array.dtype, device_type, device_id)
        value.update_inplace(array)
        return value

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> "OrtValue":
        """Takes the array's bits as that type."""
        dtype = dtype_of(onnx_element_type)
        if dtype.name.endswith(("int4", "int2", "e2m1fn")) and data.dtype != dtype:
            raise UnsupportedError(f"VMX takes {dtype} with one element in each byte, as an array of ml_dtypes")
        if dtype.itemsize != data.itemsize:
            raise InvalidArgumentError(f"an array of {data.dtype} cannot hold {dtype}")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        if memory_info is not None:
            device_type, device_id = memory_info.name, memory_info.device_id
        dtype, ordinal = dtype_of(element_type), cuda_ordinal(device_type, device_id)
        with reading("the shape", shape, "a list of sizes"):
            return cls(
                np.zeros(shape, dtype) if ordinal is None else DeviceTensor._allocate(list(shape), dtype.name, ordinal)
            )

    @classmethod
    def _at_address(cls, address: int, shape: Sequence[int], element_type: Any, ordinal: int | None) -> "OrtValue":
        """Memory that the caller keeps alive."""
        dtype = dtype_of(element_type)
        with reading("the buffer", (address, shape), "an address, with a list of sizes"):
            size = math.prod(shape) * dtype.itemsize
            if dtype.kind in "OSU" or min(shape, default=0) < 0 or (size and not address):
                raise InvalidArgumentError(f"a buffer at {address} cannot hold {dtype}{list(shape)}")
            if ordinal is not None:
                return cls(DeviceTensor._borrow(list(shape), dtype.name, ordinal, address))
            memory = memoryview((ctypes.c_char * size).from_address(address)) if size else None
            return cls(np.ndarray(shape, dtype, memory))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Shares the memory of a contiguous tensor of another library."""
        if isinstance(data, OrtValue | DeviceTensor):
            return cls(getattr(data, "_held", data))
        with reading("the tensor", data, "one with __dlpack__, on the CPU, or on a GPU with __cuda_array_interface__"):
            device_type, ordinal = data.__dlpack_device__()
            if device_type == 1:
                return cls(np.from_dlpack(data))
            layout = data.__cuda_array_interface__
            if layout.get("strides"):
                raise InvalidArgumentError("the tensor must be contiguous")
            return cls(cls._at_address(layout["data"][0], layout["shape"], layout["typestr"], ordinal)._held, data)

    @classmethod
    def ort_value_from_sparse_tensor(cls, sparse_tensor: object) -> NoReturn:
        raise UnsupportedError("VMX has no sparse values")

    def as_sparse_tensor(self) -> NoReturn:
        raise UnsupportedError("VMX has no sparse values")

    def has_value(self) -> bool:
        return self._held is not None

    def is_tensor(self) -> bool:
        return isinstance(self._held, np.ndarray | DeviceTensor)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._held, list) and not any(isinstance(each, dict) for each in self._held)

    def device_name(self) -> str:
        return "cuda" if isinstance(self._held, DeviceTensor) else "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def data_type(self) -> str:
        return _type_of(self._held)

    def element_type(self) -> int:
        return {name: number for number, name in _BY_ONNX_NUMBER.items()}[_name_of(self._tensor().dtype)]

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * self._tensor().dtype.itemsize

    def data_ptr(self) -> int:
        tensor = self._own_tensor()
        return tensor._address if isinstance(tensor, DeviceTensor) else tensor.ctypes.data

    def numpy(self) -> Array:
        tensor = self._tensor()
        return tensor.numpy() if isinstance(tensor, DeviceTensor) else tensor

    def update_inplace(self, data: "Array | OrtValue") -> None:
        """Copies in as many elements of the same type, from the CPU or a GPU."""
        source, tensor = data if isinstance(data, OrtValue) else OrtValue(np.asarray(data)), self._own_tensor()
        if (source.data_type(), math.prod(source.shape())) != (self.data_type(), math.prod(tensor.shape)):
            raise InvalidArgumentError(
                f"{source.data_type()}{source.shape()} does not fit {self.data_type()}{self.shape()}"
            )
        if isinstance(tensor, DeviceTensor):
            tensor._store(source._held)
        else:
            np.copyto(tensor, source.numpy().reshape(tensor.shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self._own_tensor().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor().__dlpack_device__()

    def _tensor(self) -> Array | DeviceTensor:
        if not isinstance(self._held, np.ndarray | DeviceTensor):
            raise InvalidArgumentError("the OrtValue holds no tensor")
        return self._held

    def _own_tensor(self) -> Array | DeviceTensor:
        """In row-major order, and not a cache that shares its memory with other outputs."""
        tensor = self._tensor()
        if isinstance(tensor, DeviceTensor) and tensor._is_shared:
            self._held = DeviceTensor._allocate(list(tensor.shape), tensor.dtype.name, tensor.__dlpack_device__()[1])
            self._held._store(tensor)
        elif isinstance(tensor, np.ndarray) and not (tensor.flags.c_contiguous and tensor.flags.writeable):
            self._held = tensor.copy()
        return self._tensor()


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    with reading("src", src, "a list of as many OrtValues as dst has"):
        for source, destination in zip(src, dst, strict=True):
            destination.update_inplace(source)
