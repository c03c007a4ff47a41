// What a caller with no CUDA library of its own needs for the tensors that runs leave on a device.

#include "bindings/c/dlpack_types.h"
#include "bindings/c/status.h"
#include "format/error.h"
#include "vm/cuda/device.h"
#include "vm/tensor.h"

namespace vmx::capi {
namespace {

/// Copies each stretch that is contiguous, and returns the end of what it wrote.
std::byte* queueFetch(const TensorView& tensor, std::byte* to, cuda::StreamHandle stream) {
  const int64_t width = bytesOf(tensor.dtype);
  if (isRowMajor(tensor)) {
    const int64_t bytes = elementCount(tensor.shape).value_or(0) * width;
    if (bytes > 0) cuda::driver().copyToHost(to, cuda::addressOf(tensor.data), bytes, stream);
    return to + bytes;
  }
  for (int64_t i = 0; i < tensor.shape[0]; ++i) {
    const std::byte* slice = static_cast<const std::byte*>(tensor.data) + i * tensor.strides[0] * width;
    to = queueFetch({tensor.dtype, tensor.shape.subspan(1), slice, tensor.strides + 1}, to, stream);
  }
  return to;
}

}  // namespace
}  // namespace vmx::capi

using namespace vmx::capi;
namespace cuda = vmx::cuda;

vmx_status* vmx_cuda_device_count(int* count) {
  return guarded([&] {
    *required(count, "count") = 0;
    *count = cuda::countDevices();
  });
}

vmx_status* vmx_cuda_fetch(const DLTensor* tensor, void* stream, void* destination) {
  return guarded([&] {
    if (required(tensor, "tensor")->device.device_type != kDLCUDA || tensor->data == nullptr || tensor->ndim < 0 ||
        (tensor->ndim > 0 && tensor->shape == nullptr) || fromDlpack(tensor->dtype) == vmx::DType::None) {
      throw vmx::UserError(vmx::ErrorKind::InvalidArgument, "the tensor is not a whole one on a CUDA device");
    }
    const cuda::Current current(cuda::Device::open(tensor->device.device_id));
    const auto handle = static_cast<cuda::StreamHandle>(stream);
    queueFetch({fromDlpack(tensor->dtype),
                {tensor->shape, static_cast<size_t>(tensor->ndim)},
                static_cast<const std::byte*>(tensor->data) + tensor->byte_offset,
                tensor->strides},
               static_cast<std::byte*>(required(destination, "destination")), handle);
    cuda::driver().awaitStream(handle);
  });
}

vmx_status* vmx_cuda_order_streams(int device, void* earlier, void* later) {
  return guarded([&] {
    const cuda::Device opened = cuda::Device::open(device);
    const cuda::Current current(opened);
    const auto event = cuda::create(opened, cuda::driver().createEvent, cuda::kEventWithoutTiming);
    cuda::driver().recordEvent(event.get(), static_cast<cuda::StreamHandle>(earlier));
    cuda::driver().followEvent(static_cast<cuda::StreamHandle>(later), event.get(), 0);
  });
}
