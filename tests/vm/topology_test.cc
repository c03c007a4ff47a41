#include "vm/cpu/topology.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <fstream>
#include <string>
#include <vector>

#include "tests/support/temporary_folder.h"

namespace vmx::test {
namespace {

/// The cores that `cpus` lie on, in a machine whose CPUs have these lists of siblings.
int coresAmong(const std::vector<int>& cpus, const std::vector<std::string>& siblings) {
  const TemporaryFolder folder;
  for (size_t cpu = 0; cpu < siblings.size(); ++cpu) {
    const std::filesystem::path topology = folder / "system" / fmt::format("cpu{}/topology", cpu);
    create_directories(topology);
    std::ofstream(topology / "thread_siblings_list") << siblings[cpu] << '\n';
    std::ofstream(folder / "system/online") << "0-" << cpu << '\n';
  }
  return CpuTopology(folder / "system").countCores(cpus);
}

TEST(CpuTopology, CountsSiblingsOnce) {
  const std::vector<std::string> apart = {"0,2", "1,3", "0,2", "1,3"};
  EXPECT_EQ(coresAmong({0, 1, 2, 3}, apart), 2);
  EXPECT_EQ(coresAmong({0, 2}, apart), 1);
  EXPECT_EQ(coresAmong({2, 3}, apart), 2);
}

TEST(CpuTopology, CoresMayDifferInTheirThreads) {
  EXPECT_EQ(coresAmong({0, 1, 2, 3, 4, 5}, {"0-1", "0-1", "2-3", "2-3", "4", "5"}), 4);
}

TEST(CpuTopology, TakesUnknownCpusForCores) { EXPECT_EQ(coresAmong({0, 1, 7}, {}), 3); }

}  // namespace
}  // namespace vmx::test
