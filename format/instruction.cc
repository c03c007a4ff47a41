#include "format/instruction.h"

#include "format/error.h"

namespace vmx {

std::span<const uint32_t> Instruction::list(std::string_view name) const {
  const OpcodeInfo& info = infoOf(opcode);
  for (size_t i = 0; i < info.operandCount; ++i) {
    if (info.operands[i].name == name) return operands[i];
  }
  throw InternalError("'{}' has no operand '{}'", info.mnemonic, name);
}

Instruction decode(std::span<const uint32_t> code, size_t position) {
  size_t next = position;
  const auto take = [&](size_t count) {
    if (count > code.size() - next) {
      throw UserError(ErrorKind::InvalidModel, "the instruction at {} runs past the end of the code", position);
    }
    next += count;
    return code.subspan(next - count, count);
  };

  const uint32_t number = take(1).front();
  if (number >= kOpcodes.size()) {
    throw UserError(ErrorKind::InvalidModel, "the instruction at {} has the unknown opcode {}", position, number);
  }
  Instruction instruction{.opcode = static_cast<Opcode>(number), .position = position};
  const OpcodeInfo& info = kOpcodes[number];
  for (size_t i = 0; i < info.operandCount; ++i) {
    instruction.operands[i] = take(info.operands[i].isList ? take(1).front() : 1);
  }
  instruction.end = next;
  return instruction;
}

}  // namespace vmx
