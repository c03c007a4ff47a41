#include "format/verifier.h"

#include <algorithm>
#include <vector>

#include "format/cuda_abi.h"
#include "format/dtype.h"
#include "format/error.h"
#include "format/instruction.h"
#include "format/kernel_abi.h"
#include "format/limits.h"

namespace vmx {
namespace {

template <typename... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) throw UserError(ErrorKind::InvalidModel, format, std::forward<Args>(args)...);
}

size_t totalRank(const std::vector<fb::Operand>& operands) {
  size_t total = 0;
  for (const fb::Operand& operand : operands) total += operand.rank();
  return total;
}

size_t valuesIn(const fb::MessageT& message) { return message.parts.size() - 1; }

class CodeVerifier {
 public:
  CodeVerifier(const fb::ExecutableT& executable, const fb::FunctionT& function)
      : executable_(executable), function_(function), startsInstruction_(function.code.size()) {}

  void run() {
    const std::vector<uint32_t>& code = function_.code;
    bool fallsThrough = true;
    for (size_t position = 0; position < code.size(); position = decode(code, position).end) {
      startsInstruction_[position] = true;
    }
    for (size_t position = 0; position < code.size();) {
      const Instruction instruction = decode(code, position);
      checkOperands(instruction);
      require(listsFit(instruction), "'{}' at {} does not fit what it refers to", infoOf(instruction.opcode).mnemonic,
              position);
      fallsThrough = instruction.opcode != Opcode::Return && instruction.opcode != Opcode::Jump;
      position = instruction.end;
    }
    require(!fallsThrough, "function '{}' runs off the end of its code", function_.name);
  }

 private:
  void checkOperands(const Instruction& instruction) const {
    const OpcodeInfo& info = infoOf(instruction.opcode);
    for (size_t i = 0; i < info.operandCount; ++i) {
      for (const uint32_t word : instruction.operands[i]) {
        require(isInRange(info.operands[i].kind, word), "operand '{}' of '{}' at {} is out of range",
                info.operands[i].name, info.mnemonic, instruction.position);
      }
    }
  }

  bool isInRange(OperandKind kind, uint32_t word) const {
    switch (kind) {
      case OperandKind::Integer: return word < function_.integer_registers;
      case OperandKind::IntegerResult: return word < function_.integer_registers && word >= function_.constants.size();
      case OperandKind::Buffer: return word < function_.buffer_registers;
      case OperandKind::BufferResult: return word < function_.buffer_registers && word >= function_.weights.size();
      case OperandKind::Number: return true;
      case OperandKind::Region: return word < function_.regions;
      case OperandKind::Input: return word < function_.inputs.size();
      case OperandKind::Output: return word < function_.outputs.size();
      case OperandKind::Position: return word < startsInstruction_.size() && startsInstruction_[word];
      case OperandKind::Kernel: return word < executable_.kernels.size();
      case OperandKind::Site: return word < executable_.sites.size();
      case OperandKind::Message: return word < executable_.messages.size();
      case OperandKind::External: return word < executable_.externals.size();
    }
    return false;
  }

  bool areAlike(uint32_t input, uint32_t output) const {
    const fb::TensorT& past = *function_.inputs[input];
    const fb::TensorT& present = *function_.outputs[output];
    return past.dims.size() == present.dims.size() && past.dtype == present.dtype;
  }

  bool fitsExtend(const Instruction& at) const {
    const auto isAlike = [&](uint32_t input, uint32_t output) {
      return at.word("axis") < function_.inputs[input]->dims.size() && areAlike(input, output);
    };
    return !at.list("inputs").empty() && at.list("results").size() == at.list("inputs").size() &&
           std::ranges::equal(at.list("inputs"), at.list("outputs"), isAlike);
  }

  /// What ties one operand to another, which the table cannot say.
  bool listsFit(const Instruction& at) const {
    const auto hasAxis = [&] { return at.word("axis") < function_.inputs[at.word("input")]->dims.size(); };
    const auto valuesWanted = [&] { return valuesIn(*executable_.messages[at.word("why")]); };
    const bool isOnCuda = function_.device == fb::Device::Cuda;
    switch (at.opcode) {
      case Opcode::Host:
      case Opcode::Fetch:
      case Opcode::Send: return isOnCuda;
      case Opcode::Gemm: {
        const size_t buffers = at.list("buffers").size();
        const size_t integers = at.list("shape").size();
        return isOnCuda && buffers >= 3 && buffers <= 5 && (integers == kGemmIntegers || integers == kGemmIntegers - 1);
      }
      case Opcode::Extend: return fitsExtend(at);
      case Opcode::Slide: return !isOnCuda && fitsExtend(at);
      case Opcode::Renew: return !isOnCuda && areAlike(at.word("input"), at.word("output"));
      case Opcode::Size: return hasAxis();
      case Opcode::Match: return hasAxis() && valuesWanted() <= 2;
      case Opcode::Check: return valuesWanted() <= at.list("values").size();
      case Opcode::Output: {
        const fb::TensorT& output = *function_.outputs[at.word("output")];
        const size_t count = at.list("sizes").size();
        return output.dynamic_rank ? count <= output.dims.size() : count == output.dims.size();
      }
      case Opcode::Launch: {
        const fb::KernelT& kernel = *executable_.kernels[at.word("kernel")];
        return at.list("buffers").size() == kernel.buffer_count && at.list("integers").size() == kernel.integer_count &&
               kernel.device == function_.device && kernel.code_set == function_.code_set;
      }
      case Opcode::Infer: {
        const fb::ExternalT& use = *executable_.externals[at.word("operator")];
        return at.list("inputs").size() == use.inputs.size() && at.list("sizes").size() == totalRank(use.inputs) &&
               at.list("results").size() == totalRank(use.outputs);
      }
      case Opcode::Invoke: {
        const fb::ExternalT& use = *executable_.externals[at.word("operator")];
        return at.list("buffers").size() == use.inputs.size() + use.outputs.size() &&
               at.list("sizes").size() == totalRank(use.inputs) + totalRank(use.outputs);
      }
      default: return true;
    }
  }

  const fb::ExecutableT& executable_;
  const fb::FunctionT& function_;
  std::vector<bool> startsInstruction_;
};

void verifyFunction(const fb::ExecutableT& executable, const fb::FunctionT& function) {
  for (const auto* tensors : {&function.inputs, &function.outputs, &function.initializers}) {
    for (const auto& tensor : *tensors) {
      require(isDType(tensor->dtype) && tensor->dims.size() <= kMaxRank, "tensor '{}' has an invalid type",
              tensor->name);
    }
  }
  require(function.device <= fb::Device::MAX, "function '{}' is for an unknown device", function.name);
  constexpr uint32_t kMaxRegisters = 1U << 24;
  require(std::max({function.integer_registers, function.buffer_registers, function.regions}) <= kMaxRegisters &&
              function.constants.size() <= function.integer_registers &&
              function.weights.size() <= function.buffer_registers,
          "function '{}' has an invalid number of registers", function.name);
  for (const uint32_t weight : function.weights) {
    require(weight < executable.weights.size(), "function '{}' names a missing weight", function.name);
  }
  CodeVerifier(executable, function).run();
}

void verifyKernel(const fb::KernelT& kernel) {
  if (kernel.device == fb::Device::Cpu) return;
  require(kernel.device == fb::Device::Cuda && kernel.threads > 0 && kernel.threads <= kMaxCudaThreads &&
              kernel.shared_bytes <= kMaxCudaSharedBytes &&
              uint64_t{kernel.buffer_count} + kernel.integer_count + kCudaTrailingParameters <= kMaxCudaParameters,
          "kernel '{}' asks for more than its device has", kernel.name);
}

void verifyExternal(const fb::ExternalT& use) {
  for (const auto* operands : {&use.inputs, &use.outputs}) {
    for (const fb::Operand& operand : *operands) {
      const bool isOmitted = operand.dtype() == 0 && operand.rank() == 0;
      require(isOmitted || (isDType(operand.dtype()) && operand.rank() <= kMaxRank),
              "an operand of operator '{}' has an invalid type", use.name);
    }
  }
  for (const auto& attribute : use.attributes) {
    require(attribute->kind <= fb::AttributeKind::MAX, "attribute '{}' is of an unknown kind", attribute->name);
  }
}

void verifySegments(const fb::ExecutableT& executable) {
  require(executable.weight_segment != nullptr && executable.weight_segment->offset() % kBufferAlignment == 0,
          "the weight segment is missing or misaligned");
  const uint64_t size = executable.weight_segment->size();
  for (const fb::Weight& weight : executable.weights) {
    require(
        weight.offset() % kBufferAlignment == 0 && weight.offset() <= size && weight.size() <= size - weight.offset(),
        "a weight is misaligned or lies outside its segment");
  }
  for (const auto& image : executable.images) {
    const size_t cpuKernels = std::ranges::count_if(executable.kernels, [&](const auto& kernel) {
      return kernel->device == fb::Device::Cpu && kernel->code_set == image->code_set;
    });
    require(image->segment != nullptr && image->entries.size() == (isForCuda(image->target) ? 0 : cpuKernels) &&
                std::ranges::all_of(image->entries, [&](uint64_t entry) { return entry < image->segment->size(); }),
            "the code for {} lacks a kernel", image->target);
  }
}

}  // namespace

void verify(const fb::ExecutableT& executable) {
  require(executable.metadata != nullptr, "the metadata is missing");
  require(!executable.functions.empty(), "there is no function");
  verifySegments(executable);
  for (const auto& message : executable.messages) require(!message->parts.empty(), "a message has no text");
  for (const auto& site : executable.sites) {
    for (const uint32_t fault : site->faults) {
      require(fault < executable.messages.size() && valuesIn(*executable.messages[fault]) <= kMaxFaultValues,
              "a fault has no fitting message");
    }
  }
  for (const auto& kernel : executable.kernels) verifyKernel(*kernel);
  for (const auto& use : executable.externals) verifyExternal(*use);
  for (const auto& function : executable.functions) verifyFunction(executable, *function);
}

}  // namespace vmx
