// Replaces the global allocator, and is therefore a program of its own.

#include <gmock/gmock.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "bindings/c/vmx.h"
#include "tests/support/program_builder.h"
#include "tests/support/temporary_folder.h"

namespace {

std::atomic<int64_t> allocations = 0;
std::atomic<int64_t> failingAllocation = -1;

void* allocate(size_t bytes, size_t alignment) {
  void* memory = nullptr;
  if (allocations++ == failingAllocation || posix_memalign(&memory, alignment, bytes) != 0) throw std::bad_alloc();
  return memory;
}

}  // namespace

void* operator new(size_t bytes) { return allocate(bytes, alignof(std::max_align_t)); }
void* operator new(size_t bytes, std::align_val_t alignment) { return allocate(bytes, static_cast<size_t>(alignment)); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }

namespace vmx::test {
namespace {

class Allocations : public testing::Test {
 protected:
  Allocations() { sumProgram().write(path); }

  ~Allocations() override {
    vmx_context_free(context);
    vmx_program_free(program);
  }

  vmx_status* run(int64_t rows) {
    std::array<int64_t, 2> shape = {rows, 2};
    const DLTensor x = {values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data()};
    return vmx_run(context, std::array{x, x}.data(), 2);
  }

  /// Goes on from the step that last failed.
  vmx_status* loadAndRun() {
    vmx_status* status = program != nullptr ? nullptr : vmx_program_load(path.c_str(), nullptr, &program);
    if (status == nullptr && context == nullptr) status = vmx_context_create(program, nullptr, &context);
    if (status == nullptr) status = vmx_context_set_threads(context, 2);
    return status != nullptr ? status : run(10);
  }

  TemporaryFolder folder;
  std::string path = folder / "sum.vmx";
  std::vector<float> values = std::vector<float>(200'000, 1);
  vmx_program* program = nullptr;
  vmx_context* context = nullptr;
};

TEST_F(Allocations, WarmRunMakesNoneButForOutputs) {
  ASSERT_EQ(loadAndRun(), nullptr);
  const auto countFor = [&](int64_t rows) {
    const int64_t before = allocations;
    EXPECT_EQ(run(rows), nullptr);
    return allocations - before;
  };
  EXPECT_EQ(countFor(5), 1);
  countFor(20'000);
  countFor(20'000);
  EXPECT_EQ(countFor(20'000), 0) << "a large output is recycled";

  std::vector<float> buffer(100);
  ASSERT_EQ(vmx_context_set_output_buffer(context, 0, buffer.data(), 400), nullptr);
  EXPECT_EQ(countFor(50), 0);
}

TEST_F(Allocations, EachMayFail) {
  int failures = 0;
  for (bool hasFailed = true; hasFailed; ++failures) {
    vmx_context_free(std::exchange(context, nullptr));
    vmx_program_free(std::exchange(program, nullptr));
    failingAllocation = allocations + failures;
    vmx_status* status = loadAndRun();
    hasFailed = allocations > failingAllocation.exchange(-1);
    EXPECT_THAT(vmx_status_code(status), testing::AnyOf(VMX_OK, VMX_OUT_OF_MEMORY)) << vmx_status_message(status);
    vmx_status_free(status);

    const DLTensor* sum = nullptr;
    ASSERT_EQ(loadAndRun(), nullptr);
    ASSERT_EQ(vmx_context_output(context, 0, &sum), nullptr);
    EXPECT_EQ(static_cast<const float*>(sum->data)[19], 22);
  }
  EXPECT_GT(failures, 20);
}

}  // namespace
}  // namespace vmx::test
