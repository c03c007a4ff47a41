#include "vm/cpu/thread_pool.h"

#include <gmock/gmock.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <set>
#include <sstream>
#include <thread>
#include <utility>

#include "tests/support/program_builder.h"
#include "vm/cpu/host.h"
#include "vm/cpu/share.h"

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

/// Holds every worker in a call until all items have been handed out. Each has emptied its share by then, but for one.
struct Stall {
  static constexpr int64_t kThreads = 16;
  static constexpr int64_t kShare = 64;
  static constexpr int64_t kLateWorker = 12;

  static int32_t kernel(const int64_t* arguments, int64_t begin, int64_t end, void*, int64_t*) {
    Stall& stall = *bufferAt<Stall>(arguments, 0);
    stall.handedOut += end - begin;
    if (std::this_thread::get_id() == stall.caller) {
      while (stall.held < kThreads - 1) std::this_thread::yield();
      if (begin >= kShare) stall.stolen += end - begin;
    } else if (end % kShare == 0 || begin / kShare == kLateWorker) {
      for (++stall.held; stall.handedOut < kThreads * kShare;) std::this_thread::yield();
    }
    return 0;
  }

  std::thread::id caller = std::this_thread::get_id();
  std::atomic<int64_t> handedOut = 0;
  std::atomic<int64_t> held = 0;
  int64_t stolen = 0;  // by the caller
};

/// Returns when that many threads have each taken an item.
void gather(ThreadPool& pool, int64_t threads) {
  std::atomic<int64_t> arrived = 0;
  const std::array arguments = {addressOf(&arrived), threads};
  pool.run({meet, arguments.data(), threads}, kLongNanoseconds);
  EXPECT_EQ(arrived, threads);
  pool.rest();
}

/// For each worker of this process that is asleep, how often it has gone to sleep.
std::map<std::string, int64_t> sleepsOfWorkers() {
  std::map<std::string, int64_t> sleeps;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const std::string status = (std::ostringstream() << std::ifstream(task.path() / "status").rdbuf()).str();
    if (status.find("vmx-worker") == std::string::npos || status.find("(sleeping)") == std::string::npos) continue;
    constexpr std::string_view kField = "\nvoluntary_ctxt_switches:";
    sleeps[task.path().filename()] = std::stoll(status.substr(status.find(kField) + kField.size()));
  }
  return sleeps;
}

/// The same once all `workers` sleep, and two looks agree.
std::map<std::string, int64_t> awaitSleep(size_t workers) {
  std::map<std::string, int64_t> sleeps;
  for (int tries = 0; tries < 10'000; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const auto earlier = std::exchange(sleeps, sleepsOfWorkers());
    if (sleeps.size() == workers && sleeps == earlier) break;
  }
  return sleeps;
}

TEST(ThreadPool, PerformsEachItemOnce) {
  std::mt19937 random(1);
  for (const int threads : {1, 2, 5, 16, 64}) {
    ThreadPool pool(threads);
    std::vector<std::byte> scratch(64 * threads);
    for (int round = 0; round < (threads <= 5 ? 3000 : 300); ++round) {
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

TEST(ThreadPool, WakesOnlyTheWorkersThatALaunchUses) {
  constexpr int kThreads = 24;  // three levels of workers
  ThreadPool pool(kThreads);
  gather(pool, kThreads);
  for (const int threads : {3, kThreads, 1, 7}) {
    const auto before = awaitSleep(kThreads - 1);
    ASSERT_EQ(before.size(), kThreads - 1);
    gather(pool, threads);
    const auto hasWoken = [&](const auto& worker) { return worker.second != before.at(worker.first); };
    EXPECT_EQ(std::ranges::count_if(awaitSleep(kThreads - 1), hasWoken), threads - 1);
  }
}

TEST(ThreadPool, ManyCallersShareOneSetOfWorkers) {
  constexpr int kThreads = 8;
  std::deque<ThreadPool> pools;
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 6; ++caller) {
    callers.emplace_back([&pool = pools.emplace_back(kThreads)] {
      std::vector<std::byte> scratch(64 * kThreads);
      std::vector<int> counts(200);
      const int64_t argument = addressOf(counts.data());
      for (int round = 1; round <= 300; ++round) {
        pool.run({increment, &argument, std::ssize(counts), scratch.data(), 64}, kLongNanoseconds);
        if (round % 3 == 0) pool.rest();
        ASSERT_EQ(std::ranges::count(counts, round), counts.size());
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  gather(pools.front(), kThreads);
  const size_t most = std::max(kThreads, availableThreads()) - 1;
  EXPECT_THAT(awaitSleep(most).size(), testing::AllOf(testing::Ge(kThreads - 1), testing::Le(most)));
  pools.clear();
  EXPECT_THAT(awaitSleep(0), testing::IsEmpty());
}

TEST(ThreadPool, TheCallerTakesWhatNoWorkerReaches) {
  ThreadPool pool(Stall::kThreads);
  Stall stall;
  const int64_t argument = addressOf(&stall);
  pool.run({Stall::kernel, &argument, Stall::kThreads * Stall::kShare}, kLongNanoseconds);
  EXPECT_EQ(stall.handedOut, Stall::kThreads * Stall::kShare);
  EXPECT_EQ(stall.stolen, Stall::kShare / 4);
}

TEST(ThreadPool, AThiefLooksOnlyAsFarAsItFindsWork) {
  const auto looksWith = [](const std::set<size_t>& unfinished, size_t threads) {
    std::vector<size_t> looks;
    const int64_t found = stealFromNeighbours(threads - 2, threads, [&](size_t victim) {
      looks.push_back(victim);
      return unfinished.count(victim);
    });
    EXPECT_EQ(found, unfinished.size());
    return looks;
  };
  EXPECT_THAT(looksWith({}, 2), testing::ElementsAre(1));
  EXPECT_THAT(looksWith({}, 64), testing::ElementsAre(63, 0, 1, 2));
  EXPECT_THAT(looksWith({1}, 64), testing::ElementsAre(63, 0, 1, 2, 3, 4, 5));
}

}  // namespace
}  // namespace vmx::test
