// What a caller with no CUDA library of its own needs for the tensors that runs leave on a device.

#include <functional>
#include <vector>

#include "bindings/c/dlpack_types.h"
#include "bindings/c/status.h"
#include "format/error.h"
#include "vm/cuda/blas_library.h"
#include "vm/cuda/loans.h"
#include "vm/tensor.h"

namespace vmx::capi {
namespace {

/// Calls `copy` for each stretch that is contiguous, and returns the end of what was written.
std::byte* copyStretches(const TensorView& tensor, std::byte* to,
                         const std::function<void(std::byte*, const void*, size_t)>& copy) {
  const int64_t width = bytesOf(tensor.dtype);
  if (isRowMajor(tensor)) {
    const int64_t bytes = elementCount(tensor.shape).value_or(0) * width;
    if (bytes > 0) copy(to, tensor.data, bytes);
    return to + bytes;
  }
  for (int64_t i = 0; i < tensor.shape[0]; ++i) {
    const std::byte* slice = static_cast<const std::byte*>(tensor.data) + i * tensor.strides[0] * width;
    to = copyStretches({tensor.dtype, tensor.shape.subspan(1), slice, tensor.strides + 1}, to, copy);
  }
  return to;
}

struct AllocatedTensor {
  DLManagedTensor managed;
  std::vector<int64_t> shape;
  std::shared_ptr<cuda::Loan> memory;
};

void awaitWriter(const TensorView& tensor, cuda::StreamHandle stream) {
  if (const auto loan = cuda::Loan::at(tensor.data)) loan->uses().beforeReading(cuda::StreamView::of(stream));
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

bool vmx_cuda_is_available() {
  bool isAvailable = false;
  vmx_status_free(guarded([&] { isAvailable = cuda::hasUsableDevice(); }));
  return isAvailable;
}

vmx_status* vmx_cuda_allocate(const DLTensor* like, DLManagedTensor** tensor) {
  return guarded([&] {
    DLManagedTensor*& result = resultIn(tensor, "tensor");
    if (required(like, "like")->device.device_type != kDLCUDA)
      throw vmx::UserError(vmx::ErrorKind::InvalidArgument, "the tensor is not for a CUDA device");
    vmx::TensorView view = viewOf(*like, like->device, "like");
    view.data = like;  // it needs none
    const size_t bytes = std::max<size_t>(checkedBytesOf(view, "like"), 1);
    const cuda::Device device = cuda::Device::open(like->device.device_id);
    const cuda::Current current(device);
    auto made = std::make_unique<AllocatedTensor>(
        DLManagedTensor(), std::vector(view.shape.begin(), view.shape.end()),
        cuda::Loan::make(std::make_unique<cuda::TrackedBlock>(cuda::DeviceBlock(device, bytes))));
    cuda::driver().fill(cuda::addressOf(made->memory->data()), 0, bytes, nullptr);
    cuda::driver().awaitStream(nullptr);
    made->managed = {makeTensor(view.dtype, made->shape, made->memory->data(), like->device), made.get(),
                     [](DLManagedTensor* self) { delete static_cast<AllocatedTensor*>(self->manager_ctx); }};
    result = &made.release()->managed;
  });
}

vmx_status* vmx_cuda_store(const DLTensor* tensor, void* stream, int device, void* destination) {
  return guarded([&] {
    vmx::TensorView view = viewOf(*required(tensor, "tensor"), {kDLCUDA, device}, "tensor");
    const size_t bytes = checkedBytesOf(view, "tensor");
    if (bytes == 0) return;
    const cuda::Device opened = cuda::Device::open(device);
    const cuda::Current current(opened);
    const auto handle = static_cast<cuda::StreamHandle>(stream);
    if (const auto loan = cuda::Loan::at(required(destination, "destination")))
      loan->uses().beforeWriting(opened, cuda::StreamView::of(handle));
    std::vector<std::byte> ordered(view.isOnDevice || isRowMajor(view) ? 0 : bytes);
    if (view.isOnDevice) {
      awaitWriter(view, handle);
      copyStretches(view, static_cast<std::byte*>(destination), [&](std::byte* to, const void* from, size_t length) {
        cuda::driver().copyOnDevice(cuda::addressOf(to), cuda::addressOf(from), length, handle);
      });
    } else {
      if (!ordered.empty()) copyInOrder(view, ordered.data());
      cuda::driver().copyToDevice(cuda::addressOf(destination), ordered.empty() ? view.data : ordered.data(), bytes,
                                  handle);
    }
    cuda::driver().awaitStream(handle);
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
    const vmx::TensorView view = viewOf(*tensor, tensor->device, "tensor");
    awaitWriter(view, handle);
    copyStretches(view, static_cast<std::byte*>(required(destination, "destination")),
                  [&](std::byte* to, const void* from, size_t bytes) {
                    cuda::driver().copyToHost(to, cuda::addressOf(from), bytes, handle);
                  });
    cuda::driver().awaitStream(handle);
  });
}

vmx_status* vmx_cuda_share(const DLTensor* tensor, void* stream) {
  return guarded([&] {
    const auto loan = cuda::Loan::at(required(tensor, "tensor")->data);
    if (loan == nullptr) return;
    if (stream == VMX_UNKNOWN_STREAM) return loan->uses().addOpenReader({});
    const cuda::Current current(cuda::Device::open(tensor->device.device_id));
    const auto reader = cuda::StreamView::of(static_cast<cuda::StreamHandle>(stream));
    loan->uses().beforeReading(reader);
    loan->uses().addOpenReader(reader);
  });
}

vmx_status* vmx_cuda_add_package_folder(const char* folder) {
  return guarded([&] { cuda::blas::addPackageFolder(required(folder, "folder")); });
}

vmx_status* vmx_cuda_order_streams(int device, void* earlier, void* later) {
  return guarded([&] {
    const cuda::Device opened = cuda::Device::open(device);
    const cuda::Current current(opened);
    const auto first = cuda::StreamView::of(static_cast<cuda::StreamHandle>(earlier));
    // What a capture holds has not run, and nothing outside it may wait for that.
    if (!first.isCapturing) cuda::StreamView::of(static_cast<cuda::StreamHandle>(later)).follow(first.mark(opened));
  });
}
