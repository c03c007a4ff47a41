#include <gmock/gmock.h>

#include <limits>

#include "tests/support/matchers.h"
#include "tests/vm/runner.h"

namespace vmx::test {
namespace {

using testing::ElementsAre;
using Buffer = Assembler::Buffer;
using Integer = Assembler::Integer;

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

int32_t store(const int64_t* arguments, int64_t, int64_t, void*, int64_t*) {
  *bufferAt<int64_t>(arguments, 0) = arguments[1];
  return 0;
}

int32_t copy(const int64_t* arguments, int64_t begin, int64_t end, void*, int64_t*) {
  std::copy(bufferAt<int64_t>(arguments, 0) + begin, bufferAt<int64_t>(arguments, 0) + end,
            bufferAt<int64_t>(arguments, 1) + begin);
  return 0;
}

int32_t faultOnItem(const int64_t*, int64_t begin, int64_t, void*, int64_t* values) {
  values[0] = begin;
  values[1] = -4;
  return 2;
}

ProgramBuilder returning(ProgramBuilder b, Integer value) {
  b.launch({store, b.constant(1), {b.output(b.addOutput("result", DType::I64, {}), {})}, {value}});
  return b;
}

int64_t evaluate(Opcode opcode, const std::vector<int64_t>& values) {
  ProgramBuilder b;
  const Integer result = b.newInteger();
  std::vector<Assembler::Operand> operands = {result};
  for (const int64_t value : values) operands.emplace_back(b.constant(value));
  b.emit(opcode, operands);
  return Runner(returning(std::move(b), result)).run<int64_t>().front();
}

TEST(Interpreter, Arithmetic) {
  EXPECT_EQ(evaluate(Opcode::Add, {2, 3}), 5);
  EXPECT_EQ(evaluate(Opcode::Sub, {2, 3}), -1);
  EXPECT_EQ(evaluate(Opcode::Mul, {-2, 3}), -6);
  EXPECT_EQ(evaluate(Opcode::Min, {2, -3}), -3);
  EXPECT_EQ(evaluate(Opcode::Max, {2, -3}), 2);
  EXPECT_EQ(evaluate(Opcode::Less, {2, 3}), 1);
  EXPECT_EQ(evaluate(Opcode::Less, {3, 3}), 0);
  EXPECT_EQ(evaluate(Opcode::Equal, {3, 3}), 1);
  EXPECT_EQ(evaluate(Opcode::Select, {-5, 1, 2}), 1);
  EXPECT_EQ(evaluate(Opcode::Select, {0, 1, 2}), 2);
}

TEST(Interpreter, DivisionRoundsDown) {
  EXPECT_EQ(evaluate(Opcode::Div, {7, 2}), 3);
  EXPECT_EQ(evaluate(Opcode::Div, {-7, 2}), -4);
  EXPECT_EQ(evaluate(Opcode::Div, {7, -2}), -4);
  EXPECT_EQ(evaluate(Opcode::Div, {-7, -2}), 3);
  EXPECT_EQ(evaluate(Opcode::Div, {-6, 2}), -3);
  EXPECT_EQ(evaluate(Opcode::Div, {7, 0}), 0);
}

TEST(Interpreter, OverflowFailsTheRun) {
  const auto overflows = failsWith(ErrorKind::InvalidArgument, "overflows");
  EXPECT_THAT([] { evaluate(Opcode::Add, {kHighest, 1}); }, overflows);
  EXPECT_THAT([] { evaluate(Opcode::Sub, {kLowest, 1}); }, overflows);
  EXPECT_THAT([] { evaluate(Opcode::Mul, {kHighest, 2}); }, overflows);
  EXPECT_THAT([] { evaluate(Opcode::Div, {kLowest, -1}); }, overflows);
}

TEST(Interpreter, Loops) { EXPECT_THAT(Runner(countingProgram()).run<int64_t>({scalar(5000)}), ElementsAre(5000)); }

TEST(Interpreter, ThreadsIsTheContextsCount) {
  ProgramBuilder b;
  const Integer threads = b.newInteger();
  b.emit(Opcode::Threads, {threads});
  Runner runner(returning(std::move(b), threads));
  runner.context.setThreads(3);
  EXPECT_THAT(runner.run<int64_t>(), ElementsAre(3));
}

TEST(Interpreter, RandomStreamAdvancesAndRestartsFromASeed) {
  ProgramBuilder b;
  const Integer seed = b.newInteger();
  b.emit(Opcode::Seed, {seed});
  Runner runner(returning(std::move(b), seed));
  runner.context.setSeed(7);
  const std::vector<int64_t> first = runner.run<int64_t>();
  EXPECT_NE(runner.run<int64_t>(), first);
  runner.context.setSeed(7);
  EXPECT_EQ(runner.run<int64_t>(), first);
}

TEST(Interpreter, CheckPutsItsValuesIntoTheMessage) {
  ProgramBuilder b;
  b.emit(Opcode::Check,
         {b.constant(0), b.addMessage({"{k} is ", ", past ", "."}), std::vector{b.constant(9), b.constant(4)}});
  Runner runner(std::move(b));
  EXPECT_THAT([&] { runner.run(); }, failsWith(ErrorKind::InvalidArgument, "{k} is 9, past 4."));
}

TEST(Interpreter, FaultOfTheLowestItemsGivesTheMessage) {
  ProgramBuilder b;
  b.launch({.kernel = faultOnItem,
            .work = b.constant(1000),
            .flops = 1'000'000'000,
            .faults = {b.addMessage({"other"}), b.addMessage({"item ", " has index ", ""})}});
  Runner runner(std::move(b));
  for (const int threads : {1, 4}) {
    runner.context.setThreads(threads);
    EXPECT_THAT([&] { runner.run(); }, failsWith(ErrorKind::InvalidArgument, "item 0 has index -4"));
  }
}

TEST(Interpreter, LaunchWithoutWorkDoesNothing) {
  ProgramBuilder b;
  for (const int64_t work : {0, -1}) b.launch({faultOnItem, b.constant(work)});
  EXPECT_NO_THROW(Runner(std::move(b)).run());
}

TEST(Interpreter, OutputTakesItsRankAtRunTime) {
  ProgramBuilder b;
  const Integer rank = b.size(b.addInput("x", DType::F32, {"n", "2"}), 0);
  const uint32_t y = b.addOutput("y", DType::F32, {"a", "b", "c"});
  b.function.outputs[y]->dynamic_rank = true;
  b.emit(Opcode::Output, {b.newBuffer(), y, rank, std::vector{b.constant(4), b.constant(5), b.constant(0)}});
  Runner runner(std::move(b));
  runner.run({ones(2)});
  EXPECT_THAT(runner.outputs[0].shape(), ElementsAre(5, 0));
}

TEST(Interpreter, GrowKeepsContentsAndSwapExchangesThem) {
  ProgramBuilder b;
  const uint32_t first = b.newRegion();
  const uint32_t second = b.newRegion();
  const Buffer base = b.newBuffer();
  const Buffer slot = b.newBuffer();
  int64_t count = 0;
  for (const int64_t bytes : {8, 1000, 600'000, 3'000'000, 9'000'000}) {
    b.emit(Opcode::Grow, {base, second, b.constant(bytes)});
    b.emit(Opcode::View, {slot, base, b.constant(8 * count++)});
    b.launch({store, b.constant(1), {slot}, {b.constant(bytes)}});
  }
  b.emit(Opcode::Swap, {first, second});
  b.emit(Opcode::Grow, {base, first, b.constant(64)});
  b.launch({copy, b.constant(count), {base, b.output(b.addOutput("y", DType::I64, {"5"}), {b.constant(count)})}});
  EXPECT_THAT(Runner(std::move(b)).run<int64_t>(), ElementsAre(8, 1000, 600'000, 3'000'000, 9'000'000));
}

TEST(DryRun, GivesShapesAndArenaBytesWithoutDataOrMemory) {
  Runner runner(sumProgram());
  const Input<float> huge{{int64_t{1} << 40, 2}, {}};
  EXPECT_EQ(runner.dryRun({huge, huge}), int64_t{8} << 40);
  EXPECT_THAT(runner.outputs[0].shape(), ElementsAre(int64_t{1} << 40, 2));
  EXPECT_EQ(runner.outputs[0].data, nullptr);
  EXPECT_EQ(runner.context.memoryBytes(), 0);
  EXPECT_THAT(runner.run({ones(1), ones(1)}), ElementsAre(12, 22));
}

TEST(DryRun, ReadsInputsButNotComputedValues) {
  EXPECT_EQ(Runner(countingProgram()).dryRun({scalar(3)}), 0);

  ProgramBuilder b;
  const Buffer slot = b.newBuffer();
  b.emit(Opcode::View, {slot, b.arena(b.constant(128)), b.constant(64)});
  b.emit(Opcode::Read, {b.newInteger(), slot, 0U});
  Runner runner(std::move(b));
  EXPECT_THAT([&] { runner.dryRun({}); }, failsWith(ErrorKind::Unsupported, "values that only a real run has"));
}

}  // namespace
}  // namespace vmx::test
