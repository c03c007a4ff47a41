#include "format/assembler.h"

#include <algorithm>

#include "format/error.h"

namespace vmx {

Assembler::Integer Assembler::newInteger() { return Integer{integers_++}; }

Assembler::Buffer Assembler::newBuffer() { return Buffer{buffers_++}; }

uint32_t Assembler::newRegion() { return regions_++; }

Assembler::Label Assembler::newLabel() {
  labels_.push_back(kUnplaced);
  return static_cast<Label>(labels_.size() - 1);
}

Assembler::Integer Assembler::constant(int64_t value) {
  const auto [entry, isNew] =
      constantRegisters_.try_emplace(value, static_cast<Integer>(constants_.size() | kReadOnly));
  if (isNew) constants_.push_back(value);
  return entry->second;
}

Assembler::Buffer Assembler::weight(uint32_t index) {
  const auto [entry, isNew] = weightRegisters_.try_emplace(index, static_cast<Buffer>(weights_.size() | kReadOnly));
  if (isNew) weights_.push_back(index);
  return entry->second;
}

void Assembler::place(Label label) {
  uint32_t& position = labels_.at(static_cast<uint32_t>(label));
  VMX_ASSERT(position == kUnplaced);
  position = static_cast<uint32_t>(code_.size());
}

void Assembler::emit(Opcode opcode, const std::vector<Operand>& operands) {
  const OpcodeInfo& info = infoOf(opcode);
  if (operands.size() != info.operandCount) {
    throw InternalError("'{}' takes {} operands, not {}", info.mnemonic, info.operandCount, operands.size());
  }
  code_.push_back({OperandKind::Number, static_cast<uint32_t>(opcode)});
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!append(info.operands[i], operands[i])) {
      throw InternalError("operand '{}' of '{}' is of the wrong kind", info.operands[i].name, info.mnemonic);
    }
  }
}

bool Assembler::append(const OperandInfo& info, const Operand& operand) {
  const bool isWritten = info.kind == OperandKind::IntegerResult || info.kind == OperandKind::BufferResult;
  const auto appendWord = [&](auto handle) {
    const auto value = static_cast<uint32_t>(handle);
    code_.push_back({info.kind, value});
    return !isWritten || (value & kReadOnly) == 0;
  };
  const auto appendOne = [&](const auto* handle) { return handle != nullptr && appendWord(*handle); };
  const auto appendList = [&](const auto* handles) {
    if (handles == nullptr) return false;
    code_.push_back({OperandKind::Number, static_cast<uint32_t>(handles->size())});
    return std::all_of(handles->begin(), handles->end(), appendWord);
  };

  switch (info.kind) {
    case OperandKind::Integer:
    case OperandKind::IntegerResult:
      return info.isList ? appendList(std::get_if<std::vector<Integer>>(&operand))
                         : appendOne(std::get_if<Integer>(&operand));
    case OperandKind::Buffer:
    case OperandKind::BufferResult:
      return info.isList ? appendList(std::get_if<std::vector<Buffer>>(&operand))
                         : appendOne(std::get_if<Buffer>(&operand));
    case OperandKind::Position: return appendOne(std::get_if<Label>(&operand));
    case OperandKind::Input:
    case OperandKind::Output:
      return info.isList ? appendList(std::get_if<std::vector<uint32_t>>(&operand))
                         : appendOne(std::get_if<uint32_t>(&operand));
    default: return appendOne(std::get_if<uint32_t>(&operand));
  }
}

uint32_t Assembler::resolve(Word word) const {
  const auto renumber = [&](size_t readOnlyCount) {
    return (word.value & kReadOnly) != 0 ? word.value & ~kReadOnly : word.value + static_cast<uint32_t>(readOnlyCount);
  };
  switch (word.kind) {
    case OperandKind::Integer:
    case OperandKind::IntegerResult: return renumber(constants_.size());
    case OperandKind::Buffer:
    case OperandKind::BufferResult: return renumber(weights_.size());
    case OperandKind::Position: VMX_ASSERT(labels_.at(word.value) != kUnplaced); return labels_[word.value];
    default: return word.value;
  }
}

void Assembler::finish(fb::FunctionT& function) const {
  function.code.clear();
  function.code.reserve(code_.size());
  for (const Word word : code_) function.code.push_back(resolve(word));
  function.constants = constants_;
  function.weights = weights_;
  function.integer_registers = integers_ + static_cast<uint32_t>(constants_.size());
  function.buffer_registers = buffers_ + static_cast<uint32_t>(weights_.size());
  function.regions = regions_;
}

}  // namespace vmx
