#include "vm/cpu/thread_pool.h"

#include <gmock/gmock.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <thread>

#include "tests/support/program_builder.h"

namespace vmx::test {
namespace {

constexpr int64_t kLongNanoseconds = 1'000'000;

int64_t addressOf(const void* data) { return reinterpret_cast<int64_t>(data); }

// Plain writes, so that ThreadSanitizer checks the pool's ordering and that no two threads share scratch.
int32_t increment(const int64_t* arguments, int64_t begin, int64_t end, void* scratch, int64_t*) {
  auto* item = static_cast<volatile int64_t*>(scratch);
  for (int64_t i = begin; i < end; ++i) {
    *item = i;
    ++bufferAt<int>(arguments, 0)[*item];
  }
  return begin < end ? 0 : 1;
}

int32_t sumLengths(const int64_t* arguments, int64_t begin, int64_t end, void*, int64_t*) {
  *bufferAt<std::atomic<int64_t>>(arguments, 0) += end - begin;
  ++*bufferAt<std::atomic<int64_t>>(arguments, 1);
  return 0;
}

/// Returns only when as many calls as its integer says are under way at once.
int32_t meet(const int64_t* arguments, int64_t, int64_t, void*, int64_t*) {
  std::atomic<int64_t>& arrived = *bufferAt<std::atomic<int64_t>>(arguments, 0);
  for (++arrived; arrived < arguments[1];) std::this_thread::yield();
  return 0;
}

/// Counts the workers of this process that the kernel does not show as sleeping.
int awakeWorkers() {
  int awake = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const std::string status = (std::ostringstream() << std::ifstream(task.path() / "stat").rdbuf()).str();
    awake += static_cast<int>(status.find("(vmx-worker) R") != std::string::npos);
  }
  return awake;
}

TEST(ThreadPool, PerformsEachItemOnce) {
  std::mt19937 random(1);
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    std::vector<std::byte> scratch(64 * threads);
    for (int round = 0; round < 3000; ++round) {
      std::vector<int> counts(1 + random() % (round % 2 == 0 ? 8 : 700));
      const int64_t argument = addressOf(counts.data());
      const Launch launch{increment, &argument, std::ssize(counts), scratch.data(), 64};
      ASSERT_EQ(pool.run(launch, int64_t{1} << random() % 30).number, 0);
      ASSERT_EQ(std::ranges::count(counts, 1), counts.size());
    }
  }
}

TEST(ThreadPool, CoversAnyAmountOfWorkInFewChunks) {
  ThreadPool pool(2);
  for (const int64_t work : {int64_t{100'000}, (int64_t{1} << 32) + 1, std::numeric_limits<int64_t>::max()}) {
    std::atomic<int64_t> total = 0;
    std::atomic<int64_t> chunks = 0;
    const std::array arguments = {addressOf(&total), addressOf(&chunks)};
    pool.run({sumLengths, arguments.data(), work}, kLongNanoseconds);
    EXPECT_EQ(total, work);
    EXPECT_LE(chunks, 16);
  }
}

TEST(ThreadPool, WorkersSleepWhenIdleAndWakeForWork) {
  ThreadPool pool(4);
  for (int round = 0; round < 3; ++round) {
    std::atomic<int64_t> arrived = 0;
    const std::array<int64_t, 2> arguments = {addressOf(&arrived), 4};
    pool.run({meet, arguments.data(), 4}, kLongNanoseconds);
    EXPECT_EQ(arrived, 4);
    pool.rest();
    for (int tries = 0; tries < 10'000 && awakeWorkers() > 0; ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    EXPECT_EQ(awakeWorkers(), 0);
  }
}

}  // namespace
}  // namespace vmx::test
