#pragma once

#include <cstdint>
#include <unordered_map>
#include <variant>
#include <vector>

#include "format/instruction.h"
#include "format/opcodes.h"
#include "format/vmx_generated.h"

namespace vmx {

/// Builds the bytecode and the register tables of one function.
class Assembler {
 public:
  // Registers get their final numbers in finish(), which puts the constants and the weights first.
  enum class Integer : uint32_t {};
  enum class Buffer : uint32_t {};
  enum class Label : uint32_t {};

  /// A plain uint32_t serves every kind of operand that is neither a register nor a position.
  using Operand =
      std::variant<Integer, Buffer, Label, uint32_t, std::vector<Integer>, std::vector<Buffer>, std::vector<uint32_t>>;

  Integer newInteger();
  Buffer newBuffer();
  uint32_t newRegion();
  Label newLabel();

  /// The read-only register that holds `value`.
  Integer constant(int64_t value);
  /// The read-only register that points to an entry of the executable's weight table.
  Buffer weight(uint32_t index);

  /// Makes `label` stand for the next instruction.
  void place(Label label);
  /// Appends an instruction. Operands that do not fit the opcode table are an InternalError.
  void emit(Opcode opcode, const std::vector<Operand>& operands = {});

  /// Fills in the code, the constants, the weights and the counts of registers and regions.
  void finish(fb::FunctionT& function) const;

 private:
  /// A word of code whose final value waits for finish().
  struct Word {
    OperandKind kind;
    uint32_t value;
  };

  /// Marks a handle as that of a constant or a weight.
  static constexpr uint32_t kReadOnly = 1U << 31;
  static constexpr uint32_t kUnplaced = ~0U;

  bool append(const OperandInfo& info, const Operand& operand);
  uint32_t resolve(Word word) const;

  std::vector<Word> code_;
  std::vector<uint32_t> labels_;
  std::vector<int64_t> constants_;
  std::vector<uint32_t> weights_;
  std::unordered_map<int64_t, Integer> constantRegisters_;
  std::unordered_map<uint32_t, Buffer> weightRegisters_;
  uint32_t integers_ = 0;
  uint32_t buffers_ = 0;
  uint32_t regions_ = 0;
};

}  // namespace vmx
