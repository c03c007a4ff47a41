#include "vm/output_memory.h"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <set>

#include "format/layout.h"

namespace vmx::test {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;

bool isMapped(std::byte* page) { return msync(page, systemPageBytes(), MS_ASYNC) == 0; }

TEST(BlockPool, LendsLittleMoreThanIsAskedWhateverItHolds) {
  BlockPool pool;
  for (size_t bytes = 64 * kMebibyte; bytes >= BlockPool::kMinBytes; bytes -= bytes / 19) {
    Block block = pool.take(bytes);
    EXPECT_GE(block.size(), bytes);
    EXPECT_LE(block.size(), bytes + bytes / 4);
    pool.give(std::move(block));
  }
}

TEST(BlockPool, OneMappingServesSizesThatChange) {
  BlockPool pool;
  std::set<std::byte*> addresses;
  for (const size_t mebibytes : {8, 3, 7, 2, 8, 5, 8}) {
    Block block = pool.take(mebibytes * kMebibyte);
    addresses.insert(block.data());
    pool.give(std::move(block));
  }
  EXPECT_EQ(addresses.size(), 1);
}

TEST(BlockPool, RestOfAKeptBlockIsUnmappedWhenMemoryIsNeeded) {
  BlockPool pool;
  pool.give(pool.take(32 * kMebibyte));
  const Block kept = pool.take(16 * kMebibyte);
  std::byte* const rest = kept.data() + kept.size();
  EXPECT_TRUE(isMapped(rest));
  const Block larger = pool.take(64 * kMebibyte);  // which cannot fill the gap
  EXPECT_FALSE(isMapped(rest));
  EXPECT_TRUE(isMapped(rest - systemPageBytes()));
}

}  // namespace
}  // namespace vmx::test
