#include "vm/cpu/host.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sched.h>

#include <fstream>
#include <set>
#include <string>
#include <thread>

namespace vmx::test {
namespace {

TEST(Host, GivesAtMostOneThreadToAPhysicalCore) {
  cpu_set_t allowed = {};
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    std::string siblings = std::to_string(cpu);
    std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> siblings;
    if (CPU_ISSET(cpu, &allowed)) cores.insert(siblings);
  }
  EXPECT_GE(availableThreads(), 1);
  EXPECT_LE(availableThreads(), cores.size());
}

TEST(Host, FollowsTheAffinityMask) {
  std::thread([] {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(availableThreads(), 1);
  }).join();
}

}  // namespace
}  // namespace vmx::test
