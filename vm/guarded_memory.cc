#include "vm/guarded_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

#include "format/layout.h"
#include "format/mapping.h"

namespace vmx {

std::shared_ptr<std::byte> allocateGuarded(size_t bytes) {
  const size_t inner = roundUp(bytes, systemPageBytes());
  auto pages = std::make_shared<Mapping>(Mapping::sparse(inner + 2 * systemPageBytes()));
  std::byte* const end = pages->data() + systemPageBytes() + inner;
  for (std::byte* guard : {pages->data(), end}) {
    if (mprotect(guard, systemPageBytes(), PROT_NONE) != 0) throw std::bad_alloc();
  }
  std::fill(end - inner, end, std::byte{0xff});
  return {std::move(pages), end - bytes};
}

}  // namespace vmx
