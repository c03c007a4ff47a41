#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "bindings/c/vmx.h"
#include "bindings/ort/table.h"

struct OrtMemoryInfo {
  DLDevice device() const { return name == "Cuda" ? DLDevice{kDLCUDA, id} : DLDevice{kDLCPU, 0}; }
  bool isOnDevice() const { return device().device_type == kDLCUDA; }

  std::string name = "Cpu";
  OrtAllocatorType type = OrtDeviceAllocator;
  int id = 0;
  OrtMemType memoryType = OrtMemTypeDefault;
};

namespace vmx::ort {

OrtAllocator* defaultAllocator();
/// Never null, even for 0 bytes.
void* allocate(OrtAllocator* allocator, size_t bytes);
/// With a null at its end.
char* copyOf(std::string_view text, OrtAllocator* allocator);

}  // namespace vmx::ort
