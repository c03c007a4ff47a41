#pragma once

#include <string>
#include <vector>

#include "compiler/target/target.h"

namespace vmx::compiler::cuda {

/// NVIDIA's ptxas, which makes the machine code that a driver would otherwise make at the first load.
class Assembler {
 public:
  /// `targets` are the user's. A card among them is required, and "cuda" alone asks for the common ones if ptxas is
  /// there.
  explicit Assembler(const std::vector<std::string>& targets);

  /// For each card in turn, an image for each module.
  std::vector<CodeImage> assemble(const std::vector<std::string>& modules) const;

 private:
  std::string program_;
  std::vector<std::string> cards_;
  bool isRequired_ = false;
};

}  // namespace vmx::compiler::cuda
