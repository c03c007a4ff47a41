#include "format/layout.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace vmx {

uint64_t checksumOf(Bytes bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace vmx
