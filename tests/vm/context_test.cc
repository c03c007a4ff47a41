#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "tests/support/matchers.h"
#include "tests/support/temporary_folder.h"
#include "tests/vm/runner.h"
#include "vm/cpu/host.h"

namespace vmx::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

auto isInvalid(const std::string& text) { return failsWith(ErrorKind::InvalidArgument, text); }

class SumContext : public testing::Test, public Runner {
 protected:
  SumContext() : Runner(sumProgram()) {}

  // Whatever a test has done to the context, it must still work.
  void TearDown() override { EXPECT_THAT(run({ones(1), ones(1)}), ElementsAre(12, 22)); }

  auto running(const std::vector<TensorView>& inputs) {
    return [=, this] { run(inputs); };
  }
};

TEST_F(SumContext, RunsAtEverySize) {
  context.setThreads(3);
  for (const int64_t rows : {1, 0, 7, 300'000, 2}) {
    const std::vector<float> sum = run({ones(rows), ones(rows)});
    EXPECT_THAT(outputs[0].shape(), ElementsAre(rows, 2));
    EXPECT_EQ(std::ranges::count(sum, 12), rows);
    EXPECT_EQ(std::ranges::count(sum, 22), rows);
    EXPECT_NE(outputs[0].data, nullptr);
  }
}

TEST_F(SumContext, RefusesInputsThatDoNotFit) {
  EXPECT_THAT(running({ones(1)}), isInvalid("the model has 2 inputs ('x', 'y'), but the call has 1"));
  EXPECT_THAT(running({ones(1), scalar(1)}), isInvalid("input 'y' is int64, but the model takes float32[n, 2]"));
  EXPECT_THAT(running({Input<float>{{1}, {1}}, ones(1)}), isInvalid("input 'x' has rank 1"));
  EXPECT_THAT(running({ones(5), ones(7)}), isInvalid("input 'y' axis 0 is 7, but 'n' is 5"));
  EXPECT_THAT(running({Input<float>{{-1, 2}, {1}}, ones(1)}), isInvalid("input 'x' has shape [-1, 2]"));
  EXPECT_THAT(running({Input<float>{{kMaxElements, kMaxElements}, {1}}, ones(1)}), isInvalid("their product"));
  EXPECT_THAT(running({Input<float>{{1, 2}, {}}, ones(1)}), isInvalid("input 'x' has no data"));
  EXPECT_EQ(outputs[0].data, nullptr);
}

TEST_F(SumContext, TakesAnyStrides) {
  const std::vector<float> values = {1, 2, 3, 4};
  const std::vector<int64_t> shape = {2, 2};
  const auto sumWith = [&](size_t first, const std::vector<int64_t>& strides) {
    return run({{DType::F32, shape, &values[first], strides.data()}, Input<float>{shape, {-10, -20, -10, -20}}});
  };
  EXPECT_THAT(sumWith(0, {1, 2}), ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(sumWith(2, {-2, 1}), ElementsAre(3, 4, 1, 2));
  EXPECT_THAT(sumWith(1, {0, 0}), ElementsAre(2, 2, 2, 2));
}

TEST_F(SumContext, WritesToTheCallersBufferIfItFits) {
  Input<float> target = ones(2);
  outputs[0].buffer = std::as_writable_bytes(std::span(target.values));
  run({ones(1), ones(1)});
  EXPECT_THAT(target.values, ElementsAre(12, 22, 1, 1));
  EXPECT_THAT(running({ones(3), ones(3)}), isInvalid("needs 24 bytes, but its buffer has 16"));
  EXPECT_THAT(running({ones(2), target}), isInvalid("the buffer of output 'sum' overlaps input 'y'"));
  outputs[0].buffer = {};
}

TEST_F(SumContext, RecyclesLargeOutputsButNotOnesStillHeld) {
  const Input<float> x = ones(300'000);
  run({x, x});
  const std::byte* first = outputs[0].data;
  run({x, x});
  EXPECT_EQ(outputs[0].data, first);
  const OutputMemory held = std::move(outputs[0].memory);
  run({x, x});
  EXPECT_NE(outputs[0].data, held.data());
}

TEST_F(SumContext, KeepsToItsMemoryLimit) {
  context.setMemoryLimit(1600);
  run({ones(100), ones(100)});
  EXPECT_EQ(context.memoryBytes(), 800);
  EXPECT_THAT(running({ones(101), ones(101)}),
              failsWith(ErrorKind::OutOfMemory, "1616 bytes, but the context's memory limit is 1600"));
  context.trim();
  EXPECT_EQ(context.memoryBytes(), 0);
}

TEST_F(SumContext, RunPastTheLimitIsRefusedBeforeItsFirstKernel) {
  context.setMemoryLimit(1600);
  context.setProfiling(true);
  EXPECT_THAT(running({ones(199), ones(199)}), failsWith(ErrorKind::OutOfMemory, "needs at least 3184 bytes"));
  EXPECT_EQ(context.profile()[0].calls, 0) << "its arena alone would have fitted";
}

TEST_F(SumContext, RefusedRunDoesNotCountAgainstTheNext) {
  context.setMemoryLimit(1600);
  EXPECT_THAT(running({ones(199), ones(199)}), failsWith(ErrorKind::OutOfMemory, "memory limit"));
  EXPECT_EQ(run({ones(100), ones(100)}).size(), 200);
}

TEST_F(SumContext, EarlierRunDoesNotCountAgainstTheNext) {
  run({ones(150), ones(150)});
  context.setMemoryLimit(1600);
  EXPECT_EQ(run({ones(100), ones(100)}).size(), 200);
}

TEST_F(SumContext, ReportsMemoryThatTheSystemLacks) {
  const Input<float> huge{{int64_t{1} << 46, 2}, {1}};
  EXPECT_THAT(running({huge, huge}), failsWith(ErrorKind::OutOfMemory, "cannot allocate"));
}

TEST_F(SumContext, ProfilesEachSite) {
  EXPECT_THAT(context.profile(), IsEmpty());
  context.setProfiling(true);
  for (int i = 0; i < 3; ++i) run({ones(4), ones(4)});
  ASSERT_EQ(context.profile().size(), 2);
  EXPECT_EQ(context.profile()[0].calls, 3);
  EXPECT_EQ(context.profile()[0].flops, 3e6);
  EXPECT_EQ(context.profile()[1].calls, 3);
}

// ThreadSanitizer does not let a forked child start threads.
#ifndef VMX_THREAD_SANITIZER
TEST_F(SumContext, ForkedChildCanRun) {
  context.setThreads(2);
  const std::vector<float> expected = run({ones(1000), ones(1000)});
  const pid_t child = fork();
  if (child == 0) {
    const bool isRight = run({ones(1000), ones(1000)}) == expected;
    context.setThreads(1);
    _exit(isRight ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

TEST(Cancellation, EndsAnEndlessLoopAndNoLaterRun) {
  Runner runner(countingProgram());
  std::atomic<bool> isOver = false;
  std::thread canceller([&] {
    while (!isOver) runner.context.cancel();
  });
  EXPECT_THAT([&] { runner.run({scalar(-1)}); }, failsWith(ErrorKind::Cancelled, "cancelled"));
  isOver = true;
  canceller.join();
  runner.context.cancel();
  EXPECT_THAT(runner.run<int64_t>({scalar(3)}), ElementsAre(3));
}

TEST(Cancellation, PollIsAskedUntilItSaysSo) {
  Runner runner(countingProgram());
  int calls = 0;
  runner.context.setPoll([&] { return ++calls == 2; });
  EXPECT_THAT([&] { runner.run({scalar(-1)}); }, failsWith(ErrorKind::Cancelled, "cancelled"));
  EXPECT_EQ(calls, 2);
}

class CpuLevel : public testing::Test {
 protected:
  void TearDown() override { unsetenv("VMX_CPU_LEVEL"); }

  std::string targetUnder(const char* cap, const std::vector<std::string>& targets) const {
    setenv("VMX_CPU_LEVEL", cap, 1);
    sumProgram().write(folder / "sum.vmx", targets);
    return Program(folder / "sum.vmx").target();
  }

  TemporaryFolder folder;
};

TEST_F(CpuLevel, PicksTheBestImageThatIsAllowed) {
  const std::vector<std::string> all = {"x86-64-v3", "aarch64+bf16", "x86-64-v4+bf16",
                                        "x86-64-v4", "aarch64",      "x86-64-v2"};
  const std::string best = targetUnder("", all);
  EXPECT_EQ(best, bestHostTarget().name);
  EXPECT_EQ(targetUnder(kOldestTarget, all), kOldestTarget);
}

TEST_F(CpuLevel, SaysWhenNoImageRuns) {
  EXPECT_THAT(
      [&] { targetUnder(kOldestTarget, {"x86-64-v4"}); },
      failsWith(ErrorKind::Unsupported, std::string("has code for x86-64-v4, but this CPU runs ") + kOldestTarget));
  EXPECT_THAT([&] { targetUnder("avx", {kOldestTarget}); }, isInvalid("VMX_CPU_LEVEL is 'avx'"));
}

TEST(Host, ThreadCountFollowsAffinity) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(availableThreads(), 1);
  }).join();
}

}  // namespace
}  // namespace vmx::test
