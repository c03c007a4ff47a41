#include "tests/support/program_builder.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <cstring>

#include "format/error.h"
#include "format/writer.h"

namespace vmx::test {
namespace {

uint32_t addTensor(std::vector<std::unique_ptr<fb::TensorT>>& tensors, const std::string& name, DType dtype,
                   const std::vector<std::string>& sizes) {
  fb::TensorT& tensor = *tensors.emplace_back(std::make_unique<fb::TensorT>());
  tensor.name = name;
  tensor.dtype = static_cast<uint8_t>(dtype);
  for (const std::string& size : sizes) {
    fb::DimensionT& dim = *tensor.dims.emplace_back(std::make_unique<fb::DimensionT>());
    if (std::isdigit(size.front()) != 0) {
      dim.size = std::stoll(size);
    } else {
      dim.name = size;
    }
  }
  return tensors.size() - 1;
}

std::vector<Bytes> bytesOfEach(const std::vector<std::vector<float>>& weights) {
  std::vector<Bytes> bytes;
  for (const std::vector<float>& weight : weights) bytes.push_back(std::as_bytes(std::span(weight)));
  return bytes;
}

/// out = a + b, where b has as many elements as its integer says and repeats.
int32_t addPairs(const int64_t* arguments, int64_t begin, int64_t end, void* /*scratch*/, int64_t* /*faultValues*/) {
  for (int64_t i = 2 * begin; i < 2 * end; ++i) {
    bufferAt<float>(arguments, 2)[i] =
        bufferAt<float>(arguments, 0)[i] + bufferAt<float>(arguments, 1)[i % arguments[3]];
  }
  return 0;
}

int32_t storeInteger(const int64_t* arguments, int64_t /*begin*/, int64_t /*end*/, void* /*scratch*/,
                     int64_t* /*faultValues*/) {
  *bufferAt<int64_t>(arguments, 0) = arguments[1];
  return 0;
}

}  // namespace

uint32_t ProgramBuilder::addInput(const std::string& name, DType dtype, const std::vector<std::string>& sizes) {
  return addTensor(function.inputs, name, dtype, sizes);
}

uint32_t ProgramBuilder::addOutput(const std::string& name, DType dtype, const std::vector<std::string>& sizes) {
  return addTensor(function.outputs, name, dtype, sizes);
}

uint32_t ProgramBuilder::addMessage(std::vector<std::string> parts) {
  executable.messages.emplace_back(std::make_unique<fb::MessageT>())->parts = std::move(parts);
  return executable.messages.size() - 1;
}

Assembler::Buffer ProgramBuilder::addWeight(const std::vector<float>& values) {
  weights_->push_back(values);
  return weight(weights_->size() - 1);
}

Assembler::Integer ProgramBuilder::size(uint32_t input, uint32_t axis) {
  const Integer result = newInteger();
  emit(Opcode::Size, {result, input, axis});
  return result;
}

Assembler::Integer ProgramBuilder::compute(Opcode opcode, Integer a, Integer b) {
  const Integer result = newInteger();
  emit(opcode, {result, a, b});
  return result;
}

Assembler::Buffer ProgramBuilder::input(uint32_t index) {
  const Buffer result = newBuffer();
  emit(Opcode::Input, {result, index});
  return result;
}

Assembler::Buffer ProgramBuilder::output(uint32_t index, const std::vector<Integer>& sizes) {
  const Buffer result = newBuffer();
  emit(Opcode::Output, {result, index, constant(static_cast<int64_t>(sizes.size())), sizes});
  return result;
}

Assembler::Buffer ProgramBuilder::arena(Integer bytes) {
  const Buffer result = newBuffer();
  emit(Opcode::Arena, {result, newRegion(), bytes});
  return result;
}

void ProgramBuilder::launch(const Launch& launch) {
  const auto kernel = static_cast<uint32_t>(std::ranges::find(kernels_, launch.kernel) - kernels_.begin());
  if (kernel == kernels_.size()) {
    kernels_.push_back(launch.kernel);
    fb::KernelT& entry = *executable.kernels.emplace_back(std::make_unique<fb::KernelT>());
    entry.name = fmt::format("kernel{}", kernel);
    entry.buffer_count = launch.buffers.size();
    entry.integer_count = launch.integers.size();
  }
  const auto site = static_cast<uint32_t>(executable.sites.size());
  fb::SiteT& entry = *executable.sites.emplace_back(std::make_unique<fb::SiteT>());
  entry.nodes = {fmt::format("node{}", site)};
  entry.faults = launch.faults;
  emit(Opcode::Launch, {kernel, site, launch.work, constant(launch.scratch), constant(launch.flops), constant(0),
                        launch.buffers, launch.integers});
}

fb::ExecutableT ProgramBuilder::finish() {
  emit(Opcode::Return);
  function.name = "main";
  Assembler::finish(function);
  executable.functions.push_back(std::make_unique<fb::FunctionT>(std::move(function)));
  return std::move(executable);
}

ResidentProgram ProgramBuilder::resident() {
  ResidentProgram program{serializeProgram(finish(), bytesOfEach(*weights_)), kernels_, {}, weights_};
  for (const std::vector<float>& weight : *weights_) program.weights.push_back(weight.data());
  return program;
}

void ProgramBuilder::write(const std::filesystem::path& path, const std::vector<std::string>& targets) {
  std::vector<uint8_t> code;
  std::vector<uint64_t> entries;
  for (const KernelFunction kernel : kernels_) {
#ifdef __aarch64__
    std::array<uint8_t, 16> jump = {0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6};  // ldr x16, kernel; br x16
    std::memcpy(&jump[8], static_cast<const void*>(&kernel), sizeof kernel);
#else
    std::array<uint8_t, 16> jump = {0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xe0};  // movabs rax, kernel; jmp rax
    std::memcpy(&jump[2], static_cast<const void*>(&kernel), sizeof kernel);
#endif
    entries.push_back(code.size());
    code.insert(code.end(), jump.begin(), jump.end());
  }
  for (const std::string& target : targets) {
    fb::ImageT& image = *executable.images.emplace_back(std::make_unique<fb::ImageT>());
    image.target = target;
    image.entries = entries;
  }
  writeExecutable(path, finish(), std::vector(targets.size(), std::as_bytes(std::span(code))), bytesOfEach(*weights_));
}

ProgramBuilder sumProgram() {
  ProgramBuilder b;
  const uint32_t x = b.addInput("x", DType::F32, {"n", "2"});
  const uint32_t y = b.addInput("y", DType::F32, {"n", "2"});
  const uint32_t sum = b.addOutput("sum", DType::F32, {"n", "2"});
  const Assembler::Integer n = b.size(x, 0);
  const Assembler::Integer two = b.constant(2);
  b.emit(Opcode::Match, {y, 0U, n, b.addMessage({"input 'y' axis 0 is ", ", but 'n' is ", ""})});
  for (const uint32_t input : {x, y}) b.emit(Opcode::Match, {input, 1U, two, b.addMessage({"axis 1 must be 2"})});
  const Assembler::Buffer partial = b.arena(b.compute(Opcode::Mul, n, b.constant(8)));
  constexpr int64_t kEnoughForThreads = 1'000'000;
  b.launch({addPairs, n, {b.input(x), b.input(y), partial}, {b.compute(Opcode::Mul, n, two)}, kEnoughForThreads});
  b.launch({addPairs, n, {partial, b.addWeight({10, 20}), b.output(sum, {n, two})}, {two}});
  return b;
}

ProgramBuilder countingProgram() {
  ProgramBuilder b;
  const Assembler::Integer steps = b.newInteger();
  const Assembler::Integer count = b.newInteger();
  const Assembler::Label top = b.newLabel();
  b.emit(Opcode::Read, {steps, b.input(b.addInput("steps", DType::I64, {})), 0U});
  b.emit(Opcode::Move, {count, b.constant(0)});
  b.place(top);
  b.emit(Opcode::Add, {count, count, b.constant(1)});
  b.emit(Opcode::Unless, {b.compute(Opcode::Equal, count, steps), top});
  b.launch({storeInteger, b.constant(1), {b.output(b.addOutput("count", DType::I64, {}), {})}, {count}});
  return b;
}

ProgramBuilder keepProgram() {
  ProgramBuilder b;
  fb::ExternalT& use = *b.executable.externals.emplace_back(std::make_unique<fb::ExternalT>());
  use.domain = "com.example";
  use.name = "Keep";
  use.node = "keep";
  use.inputs = use.outputs = {fb::Operand(static_cast<uint32_t>(DType::F32), 1)};
  fb::AttributeT& threshold = *use.attributes.emplace_back(std::make_unique<fb::AttributeT>());
  threshold.name = "threshold";
  threshold.kind = fb::AttributeKind::Float;
  threshold.floats = {0.5F};

  const uint32_t index = b.addInput("x", DType::F32, {"n"});
  const Assembler::Buffer x = b.input(index);
  const Assembler::Integer n = b.size(index, 0);
  const Assembler::Integer k = b.newInteger();
  b.emit(Opcode::Infer, {0U, std::vector{x}, std::vector{n}, std::vector{k}});
  const Assembler::Buffer kept = b.output(b.addOutput("kept", DType::F32, {"k"}), {k});
  b.emit(Opcode::Invoke, {0U, std::vector{x, kept}, std::vector{n, k}});
  return b;
}

}  // namespace vmx::test
