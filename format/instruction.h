#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "format/opcodes.h"

namespace vmx {

/// The letters of the opcode table.
enum class OperandKind : char {
  Integer = 'i',
  IntegerResult = 'I',
  Buffer = 'b',
  BufferResult = 'B',
  Number = 'n',
  Region = 'r',
  Input = 'p',
  Output = 'o',
  Position = 'l',
  Kernel = 'k',
  Site = 's',
  Message = 'm',
  External = 'x',
};

struct OperandInfo {
  std::string_view name;
  OperandKind kind = OperandKind::Number;
  bool isList = false;
};

inline constexpr size_t kMaxOperands = 8;

/// One row of the opcode table.
struct OpcodeInfo {
  constexpr OpcodeInfo(std::string_view mnemonic, std::string_view spelling, std::string_view meaning)
      : mnemonic(mnemonic), meaning(meaning) {
    while (!spelling.empty()) {
      const std::string_view operand = spelling.substr(0, spelling.find(' '));
      const size_t colon = operand.find(':');
      operands.at(operandCount++) = {operand.substr(0, colon), OperandKind{operand[colon + 1]}, operand.back() == '*'};
      spelling.remove_prefix(operand.size() == spelling.size() ? operand.size() : operand.size() + 1);
    }
  }

  std::string_view mnemonic;
  std::string_view meaning;
  std::array<OperandInfo, kMaxOperands> operands;
  size_t operandCount = 0;
};

inline constexpr std::array kOpcodes = {
#define VMX_ROW(id, mnemonic, operands, meaning) OpcodeInfo(mnemonic, operands, meaning),
    VMX_OPCODES(VMX_ROW)
#undef VMX_ROW
};

constexpr const OpcodeInfo& infoOf(Opcode opcode) { return kOpcodes[static_cast<size_t>(opcode)]; }

/// A decoded instruction, which points into the code.
struct Instruction {
  Opcode opcode = Opcode::Return;
  size_t position = 0;
  size_t end = 0;
  /// In the table's order: one word, or a list's items.
  std::array<std::span<const uint32_t>, kMaxOperands> operands;

  /// An operand by its name in the table.
  std::span<const uint32_t> list(std::string_view name) const;
  uint32_t word(std::string_view name) const { return list(name).front(); }
};

/// Throws UserError if the opcode is unknown or the instruction runs past the end of the code.
Instruction decode(std::span<const uint32_t> code, size_t position);

}  // namespace vmx
