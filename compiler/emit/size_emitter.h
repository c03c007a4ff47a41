#pragma once

#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/shape/dim.h"
#include "format/assembler.h"

namespace vmx::compiler {

/// Writes the bytecode for expressions, each once.
class SizeEmitter {
 public:
  using Integer = Assembler::Integer;

  explicit SizeEmitter(Assembler& assembler) : assembler_(assembler) {}

  /// The register that holds `dim` from here on.
  Integer operator()(Dim dim);
  std::vector<Integer> operator()(std::span<const Dim> dims);
  /// A new register for a symbol, which the caller fills.
  Integer bind(Dim symbol);
  Integer compute(Opcode opcode, Integer a, Integer b);

  /// For code that may be skipped or repeated: what `body` computes is forgotten after it.
  void inBlock(const std::function<void()>& body);

 private:
  Integer computeNode(const DimNode& node);
  Integer computeSum(const DimNode& node);
  Integer select(Integer condition, Integer a, Integer b);

  Assembler& assembler_;
  std::unordered_map<Dim, Integer> registers_;
  std::vector<Dim> order_;  // of the keys of registers_
};

}  // namespace vmx::compiler
