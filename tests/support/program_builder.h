#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "format/assembler.h"
#include "format/dtype.h"
#include "format/resident_program.h"

namespace vmx::test {

#ifdef __aarch64__
inline constexpr const char* kOldestTarget = "aarch64";
#else
inline constexpr const char* kOldestTarget = "x86-64-v2";
#endif

/// Assembles an executable of one function by hand, with C++ functions for kernels.
class ProgramBuilder : public Assembler {
 public:
  struct Launch {
    KernelFunction kernel;
    Integer work;
    std::vector<Buffer> buffers;
    std::vector<Integer> integers;
    int64_t flops = 0;
    int64_t scratch = 0;
    std::vector<uint32_t> faults;
  };

  /// Each size is a number or a name.
  uint32_t addInput(const std::string& name, DType dtype, const std::vector<std::string>& sizes);
  uint32_t addOutput(const std::string& name, DType dtype, const std::vector<std::string>& sizes);
  uint32_t addMessage(std::vector<std::string> parts);
  Buffer addWeight(const std::vector<float>& values);

  Integer size(uint32_t input, uint32_t axis);
  Integer compute(Opcode opcode, Integer a, Integer b);
  Buffer input(uint32_t index);
  Buffer output(uint32_t index, const std::vector<Integer>& sizes);
  Buffer arena(Integer bytes);
  void launch(const Launch& launch);

  /// Each of these ends the code with `return`, and leaves the builder spent.
  fb::ExecutableT finish();
  ResidentProgram resident();
  /// The file's code jumps to the C++ kernels, so it runs in this process only.
  void write(const std::filesystem::path& path, const std::vector<std::string>& targets = {kOldestTarget});

  fb::ExecutableT executable;
  fb::FunctionT function;

 private:
  std::vector<KernelFunction> kernels_;
  std::shared_ptr<std::vector<std::vector<float>>> weights_ = std::make_shared<std::vector<std::vector<float>>>();
};

/// A kernel's argument as the buffer that it is.
template <typename T>
T* bufferAt(const int64_t* arguments, size_t index) {
  return reinterpret_cast<T*>(arguments[index]);
}

/// sum[n, 2] = x[n, 2] + y[n, 2] + {10, 20}, in two launches with a value in the arena between them.
ProgramBuilder sumProgram();

/// Takes `steps`, an int64 scalar, and counts to it in a loop; for a negative number it never ends.
ProgramBuilder countingProgram();

/// kept[k] = com.example.Keep(x[n]), with the attribute `threshold` = 0.5.
ProgramBuilder keepProgram();

}  // namespace vmx::test
