#include "format/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>

#include "format/error.h"
#include "format/file.h"
#include "format/layout.h"

namespace vmx {
namespace {

[[noreturn]] void failToAllocate(size_t bytes) {
  throw UserError(ErrorKind::OutOfMemory, "cannot allocate {} bytes: {}", bytes, systemError());
}

// Advice only: a kernel without huge pages refuses it, and the memory works all the same.
void askForHugePages(std::span<std::byte> bytes) {
  if (bytes.size() >= kHugePageBytes) madvise(bytes.data(), bytes.size(), MADV_HUGEPAGE);
}

}  // namespace

size_t systemPageBytes() { return getpagesize(); }

Mapping Mapping::reserve(size_t bytes, int protection) {
  Mapping mapping;
  if (bytes == 0) return mapping;
  const size_t length = roundUp(bytes, systemPageBytes());
  const size_t alignment = bytes >= kHugePageBytes ? kHugePageBytes : systemPageBytes();
  const size_t slack = alignment - systemPageBytes();
  void* const start = mmap(nullptr, length + slack, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) failToAllocate(bytes);

  const size_t before = -reinterpret_cast<uintptr_t>(start) % alignment;
  mapping.bytes_ = {static_cast<std::byte*>(start) + before, bytes};
  if (before > 0) munmap(start, before);
  if (before < slack) munmap(mapping.data() + length, slack - before);
  return mapping;
}

Mapping Mapping::anonymous(size_t bytes) {
  Mapping mapping = reserve(bytes, PROT_READ | PROT_WRITE);
  askForHugePages(mapping.bytes_);
  return mapping;
}

Mapping Mapping::sparse(size_t bytes) {
  Mapping mapping = reserve(bytes, PROT_READ | PROT_WRITE);
  madvise(mapping.data(), bytes, MADV_NOHUGEPAGE);
  return mapping;
}

Mapping Mapping::ofFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) {
    throw UserError(ErrorKind::Io, "cannot open '{}': {}", path.string(), systemError());
  }
  if (!S_ISREG(status.st_mode)) throw UserError(ErrorKind::Io, "'{}' is not a regular file", path.string());

  Mapping mapping = reserve(status.st_size, PROT_NONE);
  if (mapping.size() > 0 &&
      mmap(mapping.data(), mapping.size(), PROT_READ, MAP_SHARED | MAP_FIXED, file.number(), 0) == MAP_FAILED) {
    throw UserError(ErrorKind::Io, "cannot map '{}': {}", path.string(), systemError());
  }
  askForHugePages(mapping.bytes_);
  return mapping;
}

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  Mapping taken(std::move(other));
  std::swap(bytes_, taken.bytes_);
  return *this;
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(data(), size());
}

void Mapping::grow(size_t bytes) {
  Mapping larger = anonymous(bytes);
  if (!bytes_.empty() && mremap(data(), size(), bytes, MREMAP_MAYMOVE | MREMAP_FIXED, larger.data()) == MAP_FAILED) {
    failToAllocate(bytes);
  }
  const bool wasTooShortForHugePages = !bytes_.empty() && size() < kHugePageBytes;
  bytes_ = std::exchange(larger.bytes_, {});
  if (wasTooShortForHugePages) askForHugePages(bytes_);  // pages that move bring their old advice
}

Mapping Mapping::splitAt(size_t bytes) {
  VMX_ASSERT(bytes <= size() && bytes % systemPageBytes() == 0);
  Mapping rest;
  rest.bytes_ = bytes_.subspan(bytes);
  bytes_ = bytes_.first(bytes);
  return rest;
}

void Mapping::rejoin(Mapping rest) {
  VMX_ASSERT(rest.data() == data() + size());
  bytes_ = {data(), size() + std::exchange(rest.bytes_, {}).size()};
}

void Mapping::makeExecutable() const {
  // On Arm, the instruction cache does not see what was written as data.
  __builtin___clear_cache(reinterpret_cast<char*>(data()), reinterpret_cast<char*>(data() + size()));
  if (!bytes_.empty() && mprotect(data(), size(), PROT_READ | PROT_EXEC) != 0) {
    throw UserError(ErrorKind::Unsupported, "the system does not let this process map code: {}", systemError());
  }
}

}  // namespace vmx
