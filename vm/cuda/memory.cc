#include "vm/cuda/memory.h"

#include <algorithm>

#include "format/error.h"

namespace vmx::cuda {

DeviceBlock::DeviceBlock(const Device& device, size_t bytes, size_t wished) : size_(std::max<size_t>(bytes, 1)) {
  Address address = 0;
  int result = wished > size_ ? driver().allocate.call(&address, wished) : kOutOfMemory;
  if (result == 0) size_ = wished;
  if (result == kOutOfMemory) result = driver().allocate.call(&address, size_);
  if (result == kOutOfMemory) {
    size_t available = 0;
    size_t total = 0;
    driver().getMemoryInfo(&available, &total);
    throw UserError(ErrorKind::OutOfMemory,
                    "CUDA device {} is out of memory: {} bytes are needed, and {} of its {} are free", device.ordinal,
                    bytes, available, total);
  }
  if (result != 0) failDriver(driver().allocate.symbol, result);
  data_ = Owned<std::byte*>(reinterpret_cast<std::byte*>(address), {device.context});
}

}  // namespace vmx::cuda
