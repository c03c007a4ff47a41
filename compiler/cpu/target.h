#pragma once

#include <string>
#include <vector>

namespace vmx::compiler {

/// An x86-64 level, as far as schedules care.
struct CpuTarget {
  std::string name;      // also LLVM's name for the CPU
  int lanes = 0;         // of float32
  int accumulators = 0;  // the vector registers that a product's tile may fill

  /// Whether a tile's registers hold only a strip of a panel's columns. A step along such a strip is so short that its
  /// loop and its fetches count.
  bool hasNarrowTiles() const { return lanes < 16; }
};

/// The levels that "portable", "native" and level names stand for, each once, lowest first.
std::vector<CpuTarget> resolveTargets(const std::vector<std::string>& names);
CpuTarget hostTarget();

}  // namespace vmx::compiler
