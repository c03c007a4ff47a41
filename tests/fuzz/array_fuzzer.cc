// The readers of .npy and .npz files.

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "format/error.h"
#include "format/file.h"
#include "tests/fuzz/fuzzer.h"
#include "tools/run/npy.h"

namespace vmx::tools {
namespace {

/// A .npy is also read from the fuzzer's own buffer, whose end the sanitizer guards.
std::vector<StoredArray> read(Bytes bytes) {
  if (!bytes.empty() && bytes.front() != std::byte{'P'}) return {parseNpy(bytes, "the input")};
  const Descriptor file(memfd_create("input", 0));
  VMX_ASSERT(std::cmp_equal(write(file.number(), bytes.data(), bytes.size()), bytes.size()));
  return readArrays(fmt::format("/proc/self/fd/{}", file.number()));
}

}  // namespace
}  // namespace vmx::tools

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    for (vmx::tools::StoredArray& stored : vmx::tools::read(std::as_bytes(std::span(data, size)))) {
      vmx::tools::Array array = std::move(stored).interpretedAs(vmx::DType::BF16);
      array.describe();
      if (const size_t count = array.count(); count > 0) array.set(0, array.get(count - 1));
    }
  } catch (const vmx::UserError&) {
    return 0;
  }
  return 0;
}
