#include "bindings/ort/memory.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>

#include "bindings/c/vmx.hpp"

namespace vmx::ort {
namespace {

class Allocator : public OrtAllocator {
 public:
  explicit Allocator(OrtMemoryInfo memory) : OrtAllocator{.version = ORT_API_VERSION}, memory_(std::move(memory)) {
    Alloc = Reserve = [](OrtAllocator* self, size_t bytes) { return static_cast<Allocator*>(self)->take(bytes); };
    Free = [](OrtAllocator* self, void* data) { static_cast<Allocator*>(self)->give(data); };
    Info = [](const OrtAllocator* self) { return &static_cast<const Allocator*>(self)->memory_; };
  }

 private:
  void* take(size_t bytes) noexcept try {
    constexpr size_t kAlignment = 64;
    if (void* data = nullptr; !memory_.isOnDevice())
      return posix_memalign(&data, kAlignment, bytes) == 0 ? data : nullptr;
    const View like(dtypeOf<uint8_t>(), nullptr, {static_cast<int64_t>(bytes)}, memory_.device());
    const DLTensor shape = like.get();
    DLManagedTensor* made = nullptr;
    check(vmx_cuda_allocate(&shape, &made));
    Tensor block(made);
    const std::scoped_lock lock(mutex_);
    return onDevice_.emplace(made->dl_tensor.data, std::move(block)).first->first;
  } catch (const std::exception&) {
    return nullptr;
  }

  void give(void* data) noexcept {
    if (!memory_.isOnDevice()) return std::free(data);
    const std::scoped_lock lock(mutex_);
    onDevice_.erase(data);
  }

  OrtMemoryInfo memory_;
  std::mutex mutex_;
  std::map<void*, Tensor> onDevice_;
};

OrtMemoryInfo* newMemoryInfo(const std::string& name, OrtAllocatorType type, int id, OrtMemType memoryType) {
  if (name != "Cpu" && name != "Cuda" && name != "CudaPinned")
    throw Failure(ORT_INVALID_ARGUMENT, "VMX has no device '" + name + "'");
  return new OrtMemoryInfo{name, type, id, memoryType};
}

}  // namespace

OrtAllocator* defaultAllocator() {
  static auto* const kAllocator = new Allocator({});  // values may outlive the statics
  return kAllocator;
}

void* allocate(OrtAllocator* allocator, size_t bytes) {
  require(allocator != nullptr, "the allocator is null");
  void* data = allocator->Alloc(allocator, std::max<size_t>(bytes, 1));
  if (data == nullptr) throw Failure(ORT_FAIL, "there is no memory for " + std::to_string(bytes) + " bytes");
  return data;
}

char* copyOf(std::string_view text, OrtAllocator* allocator) {
  auto* copy = static_cast<char*>(allocate(allocator, text.size() + 1));
  *std::ranges::copy(text, copy).out = '\0';
  return copy;
}

void defineMemory(OrtApi& api) {
  define(api.CreateMemoryInfo, [](const char* name, OrtAllocatorType type, int id, OrtMemType memoryType,
                                  OrtMemoryInfo** out) { *out = newMemoryInfo(name, type, id, memoryType); });
  define(api.CreateCpuMemoryInfo, [](OrtAllocatorType type, OrtMemType memoryType, OrtMemoryInfo** out) {
    *out = newMemoryInfo("Cpu", type, 0, memoryType);
  });
  define(api.CompareMemoryInfo, [](const OrtMemoryInfo* a, const OrtMemoryInfo* b, int* out) {
    *out = a->name == b->name && a->id == b->id && a->memoryType == b->memoryType && a->type == b->type ? 0 : -1;
  });
  define(api.MemoryInfoGetName, [](const OrtMemoryInfo* info, const char** out) { *out = info->name.c_str(); });
  define(api.MemoryInfoGetId, [](const OrtMemoryInfo* info, int* out) { *out = info->id; });
  define(api.MemoryInfoGetMemType, [](const OrtMemoryInfo* info, OrtMemType* out) { *out = info->memoryType; });
  define(api.MemoryInfoGetType, [](const OrtMemoryInfo* info, OrtAllocatorType* out) { *out = info->type; });
  define(api.MemoryInfoGetDeviceType, [](const OrtMemoryInfo* info, OrtMemoryInfoDeviceType* out) {
    *out = info->isOnDevice() ? OrtMemoryInfoDeviceType_GPU : OrtMemoryInfoDeviceType_CPU;
  });

  define(api.GetAllocatorWithDefaultOptions, [](OrtAllocator** out) { *out = defaultAllocator(); });
  define(api.CreateAllocator,
         [](const OrtSession*, const OrtMemoryInfo* info, OrtAllocator** out) { *out = new Allocator(*info); });
  define(api.ReleaseAllocator, [](OrtAllocator* allocator) {
    if (allocator != defaultAllocator()) delete static_cast<Allocator*>(allocator);
  });
  define(api.AllocatorAlloc,
         [](OrtAllocator* allocator, size_t bytes, void** out) { *out = allocate(allocator, bytes); });
  define(api.AllocatorFree, [](OrtAllocator* allocator, void* data) { allocator->Free(allocator, data); });
  define(api.AllocatorGetInfo,
         [](const OrtAllocator* allocator, const OrtMemoryInfo** out) { *out = allocator->Info(allocator); });
  deleteWith(api.ReleaseMemoryInfo);
}

}  // namespace vmx::ort
