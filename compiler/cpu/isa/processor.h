#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace vmx::compiler {

class Val;
struct Isa;

/// A set of the bits that an Isa defines.
using Features = uint32_t;

/// A kind of CPU that gets code of its own, such as an x86-64 level.
struct Processor {
  std::string name;  // also LLVM's name for it
  const Isa* isa = nullptr;
  Features features = 0;
  /// Those that only some CPUs of the kind have. They sum products of bytes, and the VM's `dot` tells if they are
  /// there.
  Features optionalFeatures = 0;
  int lanes = 0;         // of float32
  int accumulators = 0;  // the vector registers that a microkernel may fill with sums
  bool convertsHalves = false;
  /// See Code.
  Val (*scaleByPowerOfTwo)(Val x, Val n) = nullptr;
  /// An object file with microkernels for it. May be empty.
  std::string_view precompiled;
};

/// The most lanes of any processor. What lies in scratch has room for whole vectors of this many.
inline constexpr int64_t kWidestVector = 16;

/// The processors that "portable", "native" and level names stand for, each once, the oldest first.
std::vector<Processor> processorsNamed(const std::vector<std::string>& names);
Processor hostProcessor();

}  // namespace vmx::compiler
