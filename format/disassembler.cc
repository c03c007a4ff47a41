#include "format/disassembler.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "format/dtype.h"
#include "format/instruction.h"
#include "format/printable.h"

namespace vmx {
namespace {

std::string describeWord(const fb::ExecutableT& executable, const fb::FunctionT& function, OperandKind kind,
                         uint32_t word) {
  switch (kind) {
    case OperandKind::Integer:
    case OperandKind::IntegerResult:
      return word < function.constants.size() ? std::to_string(function.constants[word]) : fmt::format("i{}", word);
    case OperandKind::Buffer:
    case OperandKind::BufferResult:
      return word < function.weights.size() ? fmt::format("w{}", function.weights[word]) : fmt::format("b{}", word);
    case OperandKind::Number: break;
    case OperandKind::Region: return fmt::format("r{}", word);
    case OperandKind::Input: return fmt::format("'{}'", function.inputs[word]->name);
    case OperandKind::Output: return fmt::format("'{}'", function.outputs[word]->name);
    case OperandKind::Position: return fmt::format("@{}", word);
    case OperandKind::Kernel: return executable.kernels[word]->name;
    case OperandKind::Site: return fmt::format("s{}", word);
    case OperandKind::Message: return fmt::format("\"{}\"", fmt::join(executable.messages[word]->parts, "{}"));
    case OperandKind::External:
      return operatorName(executable.externals[word]->domain, executable.externals[word]->name);
  }
  return std::to_string(word);
}

std::string describeInstruction(const fb::ExecutableT& executable, const fb::FunctionT& function,
                                const Instruction& instruction) {
  const OpcodeInfo& info = infoOf(instruction.opcode);
  std::vector<std::string> operands;
  std::string remark;
  for (size_t i = 0; i < info.operandCount; ++i) {
    const OperandInfo& operand = info.operands[i];
    std::vector<std::string> words;
    for (const uint32_t word : instruction.operands[i]) {
      words.push_back(describeWord(executable, function, operand.kind, word));
      if (operand.kind == OperandKind::Site) {
        remark = describeSite(executable.sites[word]->composites, executable.sites[word]->nodes);
      }
    }
    operands.push_back(operand.isList ? fmt::format("[{}]", fmt::join(words, ", ")) : words.front());
  }
  if (operands.empty()) return std::string(info.mnemonic);
  return fmt::format("{:<8}{}{}{}", info.mnemonic, fmt::join(operands, ", "), remark.empty() ? "" : "  ; ", remark);
}

}  // namespace

std::string describeType(const fb::TensorT& tensor) {
  std::vector<std::string> sizes;
  sizes.reserve(tensor.dims.size());
  for (const auto& dim : tensor.dims) {
    if (dim->size >= 0) {
      sizes.push_back(std::to_string(dim->size));
    } else {
      sizes.push_back(dim->name.empty() ? "?" : dim->name);
    }
  }
  return fmt::format("{}[{}]{}", nameOf(DType{tensor.dtype}), fmt::join(sizes, ", "),
                     tensor.dynamic_rank ? " or a lower rank" : "");
}

std::string operatorName(std::string_view domain, std::string_view name) {
  return fmt::format("{}{}{}", domain, domain.empty() ? "" : ".", name);
}

std::string describeSite(const std::vector<std::string>& composites, const std::vector<std::string>& nodes) {
  const size_t shown = std::min<size_t>(nodes.size(), 2);
  std::string text =
      fmt::format("{}{}{}", fmt::join(composites, " + "), composites.empty() || nodes.empty() ? "" : ": ",
                  fmt::join(std::span(nodes).first(shown), ", "));
  if (shown < nodes.size()) text += fmt::format(" and {} more", nodes.size() - shown);
  return text;
}

std::string disassemble(const fb::ExecutableT& executable, const fb::FunctionT& function) {
  std::string text;
  for (size_t position = 0; position < function.code.size();) {
    const Instruction instruction = decode(function.code, position);
    text += fmt::format("{:>6}  {}\n", position, printable(describeInstruction(executable, function, instruction)));
    position = instruction.end;
  }
  return text;
}

}  // namespace vmx
