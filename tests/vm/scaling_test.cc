#include "vm/scaling.h"

#include <gmock/gmock.h>

#include "format/error.h"
#include "tests/vm/runner.h"

namespace vmx::test {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::Pair;

constexpr int64_t kFlopsPerNanosecond = 100;

int32_t mustNotRun(const int64_t*, int64_t, int64_t, void*, int64_t*) {
  ADD_FAILURE() << "a dry run called a kernel";
  return 0;
}

std::vector<SiteScaling> scalingOf(Runner& runner, int threads) {
  runner.context.setThreads(threads);
  runner.dryRun({});
  std::vector<SiteScaling> sites;
  for (const auto& [place, site] : runner.context.scaling().sites()) sites.push_back(site);
  return sites;
}

auto takes(double parallelTime, int64_t items, int64_t threads) {
  return FieldsAre(1, testing::_, parallelTime, items, threads, testing::_);
}

TEST(Scaling, ALaunchTakesAsLongAsItsLargestShare) {
  ProgramBuilder b;
  const auto launch = [&](int64_t items, int64_t nanoseconds) {
    b.launch({.kernel = mustNotRun, .work = b.constant(items), .flops = nanoseconds * kFlopsPerNanosecond});
  };
  launch(128, 640'000);
  launch(65, 650'000);
  launch(3, 600'000);
  launch(0, 600'000);
  launch(100, 5 * ThreadPool::kMinShareNanoseconds);
  launch(100, 1000);
  Runner runner(std::move(b));
  EXPECT_THAT(scalingOf(runner, 64), ElementsAre(takes(10'000, 128, 64), takes(20'000, 65, 64), takes(200'000, 3, 3),
                                                 takes(ThreadPool::kMinShareNanoseconds, 100, 5), takes(1000, 100, 1)));
}

TEST(Scaling, TheBytecodeSeesTheThreadCount) {
  ProgramBuilder b;
  const Assembler::Integer threads = b.newInteger();
  b.emit(Opcode::Threads, {threads});
  b.launch({.kernel = mustNotRun, .work = threads, .flops = 1'000'000 * kFlopsPerNanosecond});
  Runner runner(std::move(b));
  EXPECT_THAT(scalingOf(runner, 200), ElementsAre(takes(5000, 200, 200)));
  EXPECT_THAT(scalingOf(runner, 1), ElementsAre(takes(1'000'000, 1, 1)));
}

TEST(Scaling, ASiteSumsItsCallsAndDescribesTheWorst) {
  ScalingModel model;
  for (const int64_t items : {4, 2, 8}) model.add(7, 1, items, 80'000, 8);
  EXPECT_THAT(model.sites(), ElementsAre(Pair(Pair(7, 1), FieldsAre(3, 240'000, 70'000, 2, 2, 30'000))));
}

TEST(Scaling, ADryRunThatStopsLeavesNoModel) {
  ProgramBuilder b;
  const Assembler::Buffer size = b.arena(b.constant(8));
  b.launch({mustNotRun, b.constant(1), {size}});
  b.emit(Opcode::Read, {b.newInteger(), size, 0U});
  Runner runner(std::move(b));
  EXPECT_THROW(runner.dryRun({}), UserError);
  EXPECT_THAT(runner.context.scaling().sites(), testing::IsEmpty());
}

}  // namespace
}  // namespace vmx::test
