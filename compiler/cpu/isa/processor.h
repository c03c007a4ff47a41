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
  std::string name;    // that of its level, by which its precompiled microkernels are found
  std::string target;  // the file's
  const Isa* isa = nullptr;
  Features features = 0;
  /// Those that only some CPUs of the kind have, for products of integers. They are there if the VM's `dot` gives at
  /// least 4, or 8.
  Features featuresOfDot4 = 0;
  Features featuresOfDot8 = 0;
  int lanes = 0;         // of float32
  int accumulators = 0;  // the vector registers that a microkernel may fill with sums
  bool convertsHalves = false;
  bool multipliesBrainFloats = false;
  // See Code.
  Val (*scaleByPowerOfTwo)(Val x, Val n) = nullptr;
  Val (*narrowToBrainFloat)(Val x) = nullptr;
  /// An object file with microkernels for it. May be empty.
  std::string_view precompiled;
};

/// The most lanes of any processor. What lies in scratch has room for whole vectors of this many.
inline constexpr int64_t kWidestVector = 16;

/// Processors that share bytecode and weights, the oldest first.
using CodeSet = std::vector<Processor>;

/// The processors that the names of targets stand for, each once, in a code set for each architecture. If a model
/// `wantsBrainFloats`, those that multiply them make a further one.
std::vector<CodeSet> processorsNamed(const std::vector<std::string>& names, bool wantsBrainFloats);
Processor hostProcessor();

}  // namespace vmx::compiler
