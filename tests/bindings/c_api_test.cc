#include <gmock/gmock.h>
#include <algorithm>

#include <array>
#include <atomic>
#include <thread>

#include "bindings/c/vmx.hpp"
#include "format/mapping.h"
#include "tests/bindings/api_fixture.h"
#include "tests/support/temporary_folder.h"

namespace vmx::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class CApi : public testing::Test {
 protected:
  // Whatever a test has done to the context, it must still work.
  void TearDown() override { EXPECT_THAT(valuesOf(context.run({x, x})[0].get()), ElementsAre(12, 24)); }

  const DLTensor& output() const {
    const DLTensor* tensor = nullptr;
    check(vmx_context_output(context.get(), 0, &tensor));
    return *tensor;
  }

  std::array<float, 2> values = {1, 2};
  View x{values.data(), {1, 2}};
  std::array<DLTensor, 2> inputs = {x.get(), x.get()};
  Program program = load(sumProgram());
  Context context{program};
};

TEST_F(CApi, DescribesTheFunction) {
  ASSERT_EQ(program.functionCount(), 1);
  const vmx_function_info& function = program.function();
  EXPECT_STREQ(function.name, "main");
  ASSERT_EQ(function.input_count, 2);
  ASSERT_EQ(function.output_count, 1);
  const vmx_tensor_info& y = *function.inputs[1];
  EXPECT_STREQ(y.name, "y");
  EXPECT_STREQ(vmx_dtype_name(y.dtype), "float32");
  ASSERT_EQ(y.rank, 2);
  EXPECT_STREQ(y.dims[0].name, "n");
  EXPECT_EQ(y.dims[0].size, -1);
  EXPECT_EQ(y.dims[1].size, 2);
  EXPECT_STREQ(program.target(), kOldestTarget);
  EXPECT_STREQ(program.metadata().producer, "");
  EXPECT_EQ(vmx_program_function(program.get(), 1), nullptr);
}

TEST_F(CApi, RunsByName) {
  const std::array<float, 4> wide = {0, 0, 100, 200};
  DLTensor offset = View(wide.data(), {1, 2}).get();
  offset.shape = inputs[0].shape;
  offset.byte_offset = 8;
  EXPECT_THAT(valuesOf(context.runNamed({{"y", offset}, {"x", x}})[context.findOutput("sum")].get()),
              ElementsAre(111, 222));
}

TEST_F(CApi, RefusesWrongNames) {
  EXPECT_THAT([&] { context.runNamed({{"z", x}}); },
              throwsError(VMX_INVALID_ARGUMENT, "no input 'z'; it has 'x', 'y'"));
  EXPECT_THAT([&] { context.runNamed({{"x", x}}); }, throwsError(VMX_INVALID_ARGUMENT, "input 'y' is missing"));
  const auto twice = [&] { context.runNamed({{"x", x}, {"x", x}}); };
  EXPECT_THAT(twice, throwsError(VMX_INVALID_ARGUMENT, "given twice"));
  EXPECT_THAT([&] { context.findOutput("x"); }, throwsError(VMX_INVALID_ARGUMENT, "no output 'x'; it has 'sum'"));
  EXPECT_THAT([&] { Context(program, "other"); },
              throwsError(VMX_INVALID_ARGUMENT, "no function 'other'; it has 'main'"));
}

TEST_F(CApi, RefusesNullPointers) {
  vmx_context* made = context.get();
  vmx_program* loaded = program.get();
  const DLTensor* tensor = nullptr;
  for (vmx_status* status : {
           vmx_program_load(nullptr, nullptr, &loaded),
           vmx_program_load("model.vmx", nullptr, nullptr),
           vmx_program_load_memory(nullptr, 8, nullptr, &loaded),
           vmx_compile(nullptr, "model.vmx", nullptr),
           vmx_options_create(nullptr),
           vmx_options_set_verify(nullptr, true),
           vmx_options_add_operator(Options().get(), nullptr),
           vmx_options_add_plugin(Options().get(), nullptr),
           vmx_context_create(nullptr, nullptr, &made),
           vmx_context_set_threads(nullptr, 1),
           vmx_context_trim(nullptr),
           vmx_run(nullptr, inputs.data(), 2),
           vmx_run(context.get(), nullptr, 2),
           vmx_run_named(context.get(), nullptr, inputs.data(), 2),
           vmx_context_output(nullptr, 0, &tensor),
           vmx_context_take_output(context.get(), 0, nullptr),
           vmx_context_profile(context.get(), nullptr, nullptr),
       }) {
    EXPECT_THAT([&] { check(status); }, throwsError(VMX_INVALID_ARGUMENT, "is null"));
  }
  EXPECT_EQ(made, nullptr);
  EXPECT_EQ(loaded, nullptr);
  EXPECT_EQ(vmx_program_metadata(nullptr), nullptr);
  EXPECT_EQ(vmx_context_function(nullptr), nullptr);
  EXPECT_EQ(vmx_status_code(nullptr), VMX_OK);
  vmx_context_cancel(nullptr);
  vmx_context_free(nullptr);
  vmx_program_free(nullptr);
}

TEST_F(CApi, RefusesMalformedTensors) {
  const auto runWith = [&](auto damage) {
    return [=, this] {
      std::array<DLTensor, 2> damaged = inputs;
      damage(damaged[1]);
      check(vmx_run(context.get(), damaged.data(), 2));
    };
  };
  const auto isInvalid = [](const char* text) { return throwsError(VMX_INVALID_ARGUMENT, text); };
  EXPECT_THAT(runWith([](DLTensor& y) { y.device.device_type = kDLCUDA; }),
              isInvalid("is on cuda:0, but the model runs on the CPU"));
  EXPECT_THAT(runWith([](DLTensor& y) { y.dtype.lanes = 4; }), isInvalid("input 'y' is of an unknown type"));
  EXPECT_THAT(runWith([](DLTensor& y) { y.shape = nullptr; }), isInvalid("no shape"));
  EXPECT_THAT(runWith([](DLTensor& y) { y.data = nullptr; }), isInvalid("no data"));
  EXPECT_THAT([&] { context.run({x, x, x}); }, isInvalid("the call has 3"));
  EXPECT_THAT([&] { context.setThreads(-1); }, isInvalid("thread count"));
}

TEST_F(CApi, LentOutputMayFeedTheNextRun) {
  check(vmx_run(context.get(), inputs.data(), 2));
  for (int step = 0; step < 3; ++step) {
    inputs[0] = output();
    check(vmx_run(context.get(), inputs.data(), 2));
  }
  EXPECT_THAT(valuesOf(output()), ElementsAre(45, 90));
}

TEST_F(CApi, HasNoOutputBeforeARunAfterAFailureOrOnceTaken) {
  const auto isAbsent = throwsError(VMX_INVALID_ARGUMENT, "there is no output 'sum'");
  EXPECT_THAT([&] { output(); }, isAbsent);
  check(vmx_run(context.get(), inputs.data(), 2));
  vmx_status_free(vmx_run(context.get(), inputs.data(), 1));
  EXPECT_THAT([&] { output(); }, isAbsent);
  context.run({x, x});
  EXPECT_THAT([&] { output(); }, isAbsent);
}

TEST_F(CApi, HandlesAndOutputsDieInAnyOrder) {
  const std::vector<float> large(400'000, 1);
  const View big(large.data(), {200'000, 2});
  const std::vector<Tensor> outputs = [&] {
    Context orphan(load(sumProgram()));
    return orphan.run({big, big});
  }();
  EXPECT_EQ(outputs[0].data<float>()[399'999], 22);
  EXPECT_THAT([&] { outputs[0].data<int>(); }, throwsError(VMX_INVALID_ARGUMENT, "is float32, not int32"));
}

TEST_F(CApi, WritesToTheCallersBufferInEveryRun) {
  std::array<float, 2> buffer = {};
  context.setOutputBuffer(0, buffer.data(), sizeof buffer);
  for (int run = 0; run < 2; ++run) EXPECT_EQ(context.run({x, x})[0].data<float>(), buffer.data());
  EXPECT_THAT(buffer, ElementsAre(12, 24));
  context.setOutputBuffer(0, buffer.data(), 7);
  EXPECT_THAT([&] { context.run({x, x}); }, throwsError(VMX_INVALID_ARGUMENT, "needs 8 bytes, but its buffer has 7"));
  EXPECT_THAT([&] { context.setOutputBuffer(1, nullptr, 0); }, throwsError(VMX_INVALID_ARGUMENT, "no output 1"));
  context.setOutputBuffer(0, nullptr, 0);
}

TEST_F(CApi, DryRunAndMemoryLimit) {
  const View shapeOnly(static_cast<const float*>(nullptr), {1000, 2});
  const Context::Plan plan = context.dryRun({shapeOnly, shapeOnly});
  EXPECT_THAT(plan.outputs[0].shape(), ElementsAre(1000, 2));
  EXPECT_EQ(plan.arenaBytes, 8000);
  context.setMemoryLimit(15);
  EXPECT_THAT([&] { context.run({x, x}); }, throwsError(VMX_OUT_OF_MEMORY, "memory limit"));
  context.setMemoryLimit(16);
}

TEST_F(CApi, ProfileNamesKernelsAndNodes) {
  context.setProfiling(true);
  context.run({x, x});
  const std::vector<const vmx_profile_entry*> entries = context.profile();
  ASSERT_EQ(entries.size(), 2);
  EXPECT_STREQ(entries[1]->kernel, "kernel0");
  EXPECT_STREQ(entries[1]->nodes[0], "node1");
  EXPECT_EQ(entries[1]->calls, 1);
}

TEST_F(CApi, ManyContextsShareAProgram) {
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      Context own(program);
      own.setThreads(1 + thread % 2);
      for (int64_t rows = 1; rows < 20'000; rows = rows * 9 / 8 + 1) {
        const std::vector<float> data(2 * rows, static_cast<float>(thread));
        const View input(data.data(), {rows, 2});
        if (std::ranges::count(valuesOf(own.run({input, input})[0].get()), 2 * thread + 20) != rows) ++wrong;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(wrong, 0);
}

TEST_F(CApi, LogsToTheCallback) {
  std::string text;
  const auto append = [](void* user, vmx_log_level, const char* line) { *static_cast<std::string*>(user) += line; };
  check(vmx_set_log_callback(VMX_LOG_INFO, append, &text));
  load(sumProgram());
  check(vmx_set_log_callback(VMX_LOG_INFO, nullptr, nullptr));
  EXPECT_THAT(text, HasSubstr(std::string("loaded 1 kernels for ") + kOldestTarget));
}

TEST_F(CApi, LoadsFromMemoryThatIsThenFreed) {
  const TemporaryFolder folder;
  sumProgram().write(folder / "sum");
  const Mapping file = Mapping::ofFile(folder / "sum");
  std::vector<std::byte> bytes(file.bytes().begin(), file.bytes().end());
  context = Context(Program(bytes.data(), bytes.size()));

  bytes[4096] ^= std::byte{1};  // the first weight
  EXPECT_NO_THROW(Program(bytes.data(), bytes.size()));
  EXPECT_THAT([&] { Program(bytes.data(), bytes.size(), Options().setVerify(true)); },
              throwsError(VMX_INVALID_MODEL, "weights fail their checksum"));
  EXPECT_THAT([&] { Program{folder / "absent.onnx"}; }, throwsError(VMX_IO_ERROR, "No such file"));
}

TEST(Cancel, FromAnotherThreadWhichMayDoNothingElse) {
  Context context(load(countingProgram()));
  std::atomic<bool> isRunning = false;
  context.setPoll([](void* flag) { return static_cast<std::atomic<bool>*>(flag)->exchange(true) && false; },
                  &isRunning);
  const std::jthread other([&] {
    while (!isRunning) std::this_thread::yield();
    EXPECT_THAT([&] { context.trim(); }, throwsError(VMX_INVALID_ARGUMENT, "in use by another call"));
    context.cancel();
  });
  int64_t steps = -1;
  EXPECT_THAT([&] { context.run({View(&steps, {})}); }, throwsError(VMX_CANCELLED, "cancelled"));
  steps = 4;
  EXPECT_EQ(*context.run({View(&steps, {})})[0].data<int64_t>(), 4);
}

TEST(Dtypes, EachHasItsOwnDlpackType) {
  for (const DTypeInfo& info : kDTypes) {
    if (info.bits != 0) {
      EXPECT_EQ(vmx_dtype_name(vmx_dtype_from_name(std::string(info.name).c_str())), info.name);
    }
  }
  EXPECT_STREQ(vmx_dtype_name(dtypeOf<bool>()), "bool");
  EXPECT_STREQ(vmx_dtype_name(dtypeOf<uint16_t>()), "uint16");
  EXPECT_EQ(vmx_dtype_name({kDLComplex, 64, 1}), nullptr);
  EXPECT_EQ(vmx_dtype_from_name("complex64").bits, 0);
  EXPECT_STREQ(vmx_dtype_name(vmx_dtype_from_name("string")), "string");
}

}  // namespace
}  // namespace vmx::test
