// Allocations and copies. As in the real driver, a copy from pageable memory reads it during the call and a copy to
// such memory ends before the call does; pinned memory is touched only when the stream gets there.

#include <algorithm>
#include <cstring>

#include "tests/cuda/driver/api.h"
#include "tests/cuda/driver/device.h"

using namespace standin;

namespace {

void checkHostAddress(const void* address) {
  if (address == nullptr || Memory::isDeviceAddress(reinterpret_cast<uintptr_t>(address))) {
    throw Failure(Result::InvalidValue, "{} is not an address on the host", address);
  }
}

}  // namespace

int cuMemAlloc_v2(uint64_t* address, size_t size) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    device.streams.refuseInStrictCapture();
    const auto room = std::max<int64_t>(device.setting("memory") - static_cast<int64_t>(device.memory.bytesInUse()), 0);
    if (std::cmp_greater(size, room)) throw Failure(Result::OutOfMemory, "no room for {} bytes", size);
    *address = device.memory.allocate(size);
  });
}

int cuMemFree_v2(uint64_t address) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    device.streams.awaitAll();
    if (address != 0) device.memory.free(address);
  });
}

int cuMemGetInfo_v2(size_t* free, size_t* total) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    *total = device.setting("memory");
    *free = *total - std::min(*total, device.memory.bytesInUse());
  });
}

int cuMemHostAlloc(void** address, size_t size, unsigned) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    device.streams.refuseInStrictCapture();
    if (size == 0) throw Failure(Result::InvalidValue, "an allocation of 0 bytes");
    if (std::cmp_greater(size, device.setting("memory")) || posix_memalign(address, 256, size) != 0) {
      throw Failure(Result::OutOfMemory, "no room for {} pinned bytes", size);
    }
    std::memset(*address, 0xff, size);
    device.pinned[static_cast<const uint8_t*>(*address)] = size;
  });
}

int cuMemFreeHost(void* address) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    device.streams.awaitAll();
    if (device.pinned.erase(static_cast<const uint8_t*>(address)) == 0) {
      throw Failure(Result::InvalidValue, "{} is not the start of pinned memory", address);
    }
    std::free(address);
  });
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t size, CuHandle stream) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    if (size == 0) return;
    checkHostAddress(from);
    device.memory.locate(to, size);
    const auto* start = static_cast<const uint8_t*>(from);
    std::vector<uint8_t> staged(start, device.isPinned(from, size) ? start : start + size);
    device.enqueue(stream, [&device, to, start, size, staged = std::move(staged)] {
      const Bytes bytes = device.memory.at(to, size, Access::Write);
      std::memcpy(bytes.data, staged.empty() ? start : staged.data(), size);
      std::memset(bytes.marks, kDefined, size);
    });
  });
}

int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t size, CuHandle stream) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    if (size == 0) return;
    device.memory.locate(from, size);
    device.memory.locate(to, size);
    device.enqueue(stream, [&device, to, from, size] {
      const Bytes source = device.memory.at(from, size, Access::Read);
      const Bytes destination = device.memory.at(to, size, Access::Write);
      std::memmove(destination.data, source.data, size);
      std::memmove(destination.marks, source.marks, size);
    });
  });
}

int cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t size, CuHandle stream) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    if (size == 0) return;
    checkHostAddress(to);
    device.memory.locate(from, size);
    const bool isPinned = device.isPinned(to, size);
    device.enqueue(stream, [&device, to, from, size] {
      const Bytes bytes = device.memory.at(from, size, Access::Read);
      if (const void* mark = std::memchr(bytes.marks, kUndefined, size)) {
        throw Failure(Result::LaunchFailed, "byte {} of the {} copied to the host is uninitialised",
                      static_cast<const uint8_t*>(mark) - bytes.marks, size);
      }
      std::memcpy(to, bytes.data, size);
    });
    if (!isPinned) device.streams.awaitEnd(stream);
  });
}

int cuMemsetD8Async(uint64_t to, unsigned char value, size_t size, CuHandle stream) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    if (size == 0) return;
    device.memory.locate(to, size);
    device.enqueue(stream, [&device, to, value, size] {
      const Bytes bytes = device.memory.at(to, size, Access::Write);
      std::memset(bytes.data, value, size);
      std::memset(bytes.marks, kDefined, size);
    });
  });
}
