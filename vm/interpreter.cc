#include "vm/interpreter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>

#include "format/error.h"
#include "format/opcodes.h"
#include "vm/cache.h"
#include "vm/cuda/executor.h"
#include "vm/external_call.h"
#include "vm/failure.h"
#include "vm/fixed_cache.h"
#include "vm/operands.h"

namespace vmx {
namespace {

int64_t add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) failOverflow(a, '+', b);
  return sum;
}

int64_t subtract(int64_t a, int64_t b) {
  int64_t difference = 0;
  if (__builtin_sub_overflow(a, b, &difference)) failOverflow(a, '-', b);
  return difference;
}

int64_t multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) failOverflow(a, '*', b);
  return product;
}

int64_t floorDivide(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1 && a == std::numeric_limits<int64_t>::min()) failOverflow(a, '/', b);
  return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

/// SplitMix64.
int64_t nextRandom(std::optional<uint64_t>& state) {
  if (!state) {
    std::random_device device;
    state = std::uniform_int_distribution<uint64_t>()(device);
  }
  uint64_t mixed = *state += 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
  return static_cast<int64_t>(mixed ^ (mixed >> 31));
}

/// What one core needs for a launch, at 100 flops or 32 bytes in a nanosecond.
int64_t estimateNanoseconds(int64_t flops, int64_t bytes) { return std::max({flops / 100, bytes / 32, int64_t{0}}); }

int64_t addressOf(const void* data) { return reinterpret_cast<int64_t>(data); }

std::byte* pointerTo(int64_t address) { return reinterpret_cast<std::byte*>(address); }

/// Sliding caches whose outputs must be plain tensors. The run works in memory of its own, with the dropped positions.
struct Window {
  Extension extension;
  std::span<const uint32_t> results;
  int64_t dropped = 0;
  std::vector<OutputMemory> memory;
};

/// A forecast is a dry run that stops, without an error, at a computed value, a loop, a cache or a user's operator.
enum class Mode : uint8_t { Cpu, Cuda, Dry, Forecast };

/// One run. Each handler reads its operands in the order of the opcode table.
/// In a dry run, a buffer that a kernel would have written has the address 0.
template <Mode RunMode>
class Interpreter {
  static constexpr bool kIsDry = RunMode == Mode::Dry || RunMode == Mode::Forecast;
  static constexpr bool kIsCuda = RunMode == Mode::Cuda;

 public:
  Interpreter(Machine& machine, std::span<const TensorView> inputs, std::span<Output> outputs)
      : machine_(machine),
        code_(machine.function.code.data()),
        kernels_(machine.program->kernels().data()),
        integers_(machine.integers.data()),
        buffers_(machine.buffers.data()),
        inputs_(inputs),
        outputs_(outputs) {
    if constexpr (kIsDry) std::ranges::fill(machine.dryRegions, 0);
  }

  void run() {
    for (Operands in(code_);;) {
      if (RunMode == Mode::Forecast && endsForecast(in)) return;
      switch (Opcode{in.word()}) {
        case Opcode::Return: return finish();
        case Opcode::Jump: jump(in, true); break;
        case Opcode::Unless: jump(in, integer(in) == 0); break;
        case Opcode::Move: assign(in, [&] { return integer(in); }); break;
        case Opcode::Add: binary(in, add); break;
        case Opcode::Sub: binary(in, subtract); break;
        case Opcode::Mul: binary(in, multiply); break;
        case Opcode::Div: binary(in, floorDivide); break;
        case Opcode::Min: binary(in, [](int64_t a, int64_t b) { return std::min(a, b); }); break;
        case Opcode::Max: binary(in, [](int64_t a, int64_t b) { return std::max(a, b); }); break;
        case Opcode::Less: binary(in, std::less()); break;
        case Opcode::Equal: binary(in, std::equal_to()); break;
        case Opcode::Select: assign(in, [&] { return select(in); }); break;
        case Opcode::Lanes: integer(in) = machine_.lanes; break;
        case Opcode::Dot: integer(in) = machine_.dotWidth; break;
        case Opcode::Streams: integer(in) = machine_.streams; break;
        case Opcode::Cache: integer(in) = machine_.cacheBytes; break;
        case Opcode::Threads: integer(in) = threads(); break;
        case Opcode::Seed: integer(in) = kIsDry ? 0 : nextRandom(machine_.randomState); break;
        case Opcode::Size: assign(in, [&] { return inputSize(in); }); break;
        case Opcode::Match: match(in); break;
        case Opcode::Check: check(in); break;
        case Opcode::Read: read(in); break;
        case Opcode::Input: point(in, [&] { return input(in.word()); }); break;
        case Opcode::Output: point(in, [&] { return output(in); }); break;
        case Opcode::Arena: point(in, [&] { return reserve(in, false); }); break;
        case Opcode::Grow: point(in, [&] { return reserve(in, true); }); break;
        case Opcode::Swap: swap(in); break;
        case Opcode::View: point(in, [&] { return view(in); }); break;
        case Opcode::Launch: launch(in); break;
        case Opcode::Infer: infer(in); break;
        case Opcode::Invoke: invoke(in); break;
        case Opcode::Extend: assign(in, [&] { return extend(in); }); break;
        case Opcode::Slide: assign(in, [&] { return slide(in); }); break;
        case Opcode::Renew: point(in, [&] { return renew(in); }); break;
        case Opcode::Host: point(in, [&] { return reserveOnHost(in); }); break;
        case Opcode::Fetch: transfer(in, true); break;
        case Opcode::Send: transfer(in, false); break;
        case Opcode::Gemm: assign(in, [&] { return gemm(in); }); break;
      }
    }
  }

 private:
  bool endsForecast(Operands in) const {
    switch (Opcode{in.word()}) {
      case Opcode::Jump: return code_ + *in.position() < in.position();
      case Opcode::Read: return isUnknownWhenDry(pointerTo(buffers_[in.position()[1]]));
      case Opcode::Extend:
      case Opcode::Slide:
      case Opcode::Renew:
      case Opcode::Infer: return true;
      default: return false;
    }
  }

  bool isUnknownWhenDry(const std::byte* data) const {
    return data == nullptr || (machine_.cuda && machine_.program->cuda()->isWeight(data));
  }

  int64_t& integer(Operands& in) const { return integers_[in.word()]; }
  int64_t& buffer(Operands& in) const { return buffers_[in.word()]; }

  [[gnu::always_inline]] void assign(Operands& in, const auto& compute) const {
    int64_t& result = integer(in);
    result = compute();
  }

  [[gnu::always_inline]] void point(Operands& in, const auto& compute) const {
    int64_t& result = buffer(in);
    result = compute();
  }

  [[gnu::always_inline]] void binary(Operands& in, const auto& operation) const {
    int64_t& result = integer(in);
    const int64_t a = integer(in);
    result = operation(a, integer(in));
  }

  void jump(Operands& in, bool isTaken) const {
    const uint32_t* target = code_ + in.word();
    if (!isTaken) return;
    if (target < in.position() && machine_.monitor.needsAttention(0)) machine_.monitor.attend();
    in = Operands(target);
  }

  int64_t select(Operands& in) const {
    const int64_t test = integer(in);
    const int64_t a = integer(in);
    const int64_t b = integer(in);
    return test != 0 ? a : b;
  }

  int64_t threads() const {
    return RunMode != Mode::Cpu && machine_.cuda ? machine_.cuda->device().multiprocessors : machine_.pool.threads();
  }

  int64_t inputSize(Operands& in) const {
    const TensorView& tensor = inputs_[in.word()];
    return tensor.shape[in.word()];
  }

  void match(Operands& in) const {
    const int64_t given = inputSize(in);
    const int64_t wanted = integer(in);
    const uint32_t why = in.word();
    if (given != wanted) failWithMessage(machine_, why, std::array{given, wanted});
  }

  void check(Operands& in) const {
    const int64_t test = integer(in);
    const uint32_t why = in.word();
    const std::span<const uint32_t> values = in.list();
    if (test == 0) failCheck(machine_, why, values);
  }

  [[gnu::always_inline]] void read(Operands& in) const {
    int64_t& value = integer(in);
    const std::byte* from = pointerTo(buffer(in));
    if (kIsDry && isUnknownWhenDry(from)) {
      throw UserError(ErrorKind::Unsupported,
                      "a dry run cannot go on: a size or a branch depends on values that only a real run has");
    }
    from += in.word() * sizeof value;
    if constexpr (kIsCuda) {
      machine_.cuda->fetch(std::as_writable_bytes(std::span(&value, 1)), from);
      if (Opcode{*in.position()} != Opcode::Read) machine_.cuda->awaitFetches();  // reads in a row share one wait
    } else {
      std::memcpy(&value, from, sizeof value);
    }
  }

  int64_t input(uint32_t index) const {
    const TensorView& tensor = inputs_[index];
    if constexpr (kIsCuda) return addressOf(machine_.cuda->input(index, tensor));
    if ((kIsDry && tensor.isOnDevice) || (RunMode == Mode::Forecast && !isRowMajor(tensor))) return 0;
    if (tensor.data == nullptr || isRowMajor(tensor)) return addressOf(tensor.data);
    const int64_t bytes = elementCount(tensor.shape).value_or(0) * bytesOf(tensor.dtype);
    std::byte* copy = machine_.workspace.reserve(machine_.inputRegion(index), bytes);
    gather(tensor, copy);
    return addressOf(copy);
  }

  [[gnu::always_inline]] int64_t output(Operands& in) const {
    const uint32_t index = in.word();
    const auto rank = static_cast<size_t>(integer(in));
    const std::span<const uint32_t> sizes = in.list();
    VMX_ASSERT(rank <= sizes.size());
    Output& result = outputs_[index];
    result.rank = rank;
    std::ranges::transform(sizes.last(rank), result.sizes.begin(), [&](uint32_t size) { return integers_[size]; });
    measureOutput(index);
    return placeOutput(index);
  }

  /// Gives the address that kernels write an output to.
  int64_t placeOutput(uint32_t index) const {
    if constexpr (kIsDry) return 0;
    Output& result = outputs_[index];
    allocateOutput(*machine_.function.outputs[index], result);
    if (!kIsCuda || result.isOnDevice) return addressOf(result.data);
    return addressOf(machine_.cuda->stageOutput(index, static_cast<int64_t>(result.bytes)));
  }

  /// Completes the description of an output that has its shape.
  void measureOutput(uint32_t index) const {
    const fb::TensorT& declared = *machine_.function.outputs[index];
    Output& result = outputs_[index];
    result.dtype = DType{declared.dtype};
    const std::optional<int64_t> count = elementCount(result.shape());
    if (!count) {
      throw UserError(ErrorKind::InvalidArgument,
                      "output '{}' would have shape {}, but sizes and their product must be 0 to {}", declared.name,
                      describeShape(result.shape()), kMaxElements);
    }
    result.bytes = *count * bytesOf(result.dtype);
  }

  void allocateOutput(const fb::TensorT& declared, Output& result) const {
    if (result.buffer.data() == nullptr) {
      const auto bytes = static_cast<int64_t>(result.bytes);
      result.memory = kIsCuda && result.isOnDevice ? OutputMemory(machine_.cuda->allocate(bytes))
                                                   : machine_.workspace.allocateOutput(bytes);
      result.data = result.memory.data();
    } else if (result.bytes <= result.buffer.size()) {
      result.data = result.buffer.data();
    } else {
      throw UserError(ErrorKind::InvalidArgument, "output '{}' has shape {} and needs {} bytes, but its buffer has {}",
                      declared.name, describeShape(result.shape()), result.bytes, result.buffer.size());
    }
  }

  [[gnu::always_inline]] int64_t extend(Operands& in) const {
    const Extension extension = {in.word(), integer(in), integer(in), in.list(), in.list(), inputs_, outputs_};
    return extend(extension, in.list());
  }

  void measureOutputs(const Extension& extension) const {
    for (size_t k = 0; k < extension.size(); ++k) {
      Output& result = extension.output(k);
      result.rank = extension.input(k).shape.size();
      std::ranges::copy(extension.input(k).shape, result.sizes.begin());
      VMX_ASSERT(extension.kept >= 0 && extension.kept <= std::min(result.sizes[extension.axis], extension.length));
      result.sizes[extension.axis] = extension.length;
      measureOutput(extension.outputNumbers[k]);
    }
  }

  int64_t extend(const Extension& extension, std::span<const uint32_t> results) const {
    measureOutputs(extension);
    const bool isShared = !kIsDry && canShareMemory(machine_, extension);
    const int64_t capacity = isShared ? extendShared(machine_, extension) : extension.length;
    for (size_t k = 0; k < extension.size(); ++k) {
      buffers_[results[k]] = isShared ? addressOf(extension.output(k).data) : placeOutput(extension.outputNumbers[k]);
      if (!kIsDry && !isShared) copyKept(machine_, extension, k, pointerTo(buffers_[results[k]]), capacity);
    }
    return capacity;
  }

  [[gnu::always_inline]] int64_t slide(Operands& in) {
    const Extension extension = {in.word(), integer(in), integer(in), in.list(), in.list(), inputs_, outputs_};
    const std::span<const uint32_t> results = in.list();
    return slide(extension, results, integer(in));
  }

  int64_t slide(const Extension& extension, std::span<const uint32_t> results, int64_t dropped) {
    if (dropped == 0) return extend(extension, results);
    VMX_ASSERT(dropped > 0 && dropped <= extension.length);
    measureOutputs(extension);
    if (!kIsDry && canShareMemory(machine_, extension) && isFedBack(machine_, extension)) {
      const int64_t capacity = extend(extension, results);
      dropOldest(extension, capacity, dropped);
      return capacity;
    }
    Window& window = windows_.emplace_back(Window{extension, results, dropped});
    for (size_t k = 0; k < extension.size(); ++k) {
      const auto bytes = static_cast<int64_t>(extension.output(k).bytes);
      std::byte* memory =
          kIsDry ? nullptr : window.memory.emplace_back(machine_.workspace.allocateOutput(bytes)).data();
      if (!kIsDry) copyKept(machine_, extension, k, memory, extension.length);
      buffers_[results[k]] = addressOf(memory);
    }
    return extension.length;
  }

  /// Makes the outputs from their last positions in the window's own memory.
  void handOut(const Window& window) const {
    Extension last = window.extension;
    last.kept = last.length -= window.dropped;
    std::vector<TensorView> views;
    std::vector<uint32_t> numbers;
    std::vector<Strides> sizes(last.size());
    std::vector<Strides> strides(last.size());
    for (size_t k = 0; k < last.size(); ++k) {
      const Output& whole = last.output(k);
      sizes[k] = whole.sizes;
      strides[k] = stridesOf(whole.shape());
      const int64_t skipped = whole.bytes == 0 ? 0 : window.dropped * strides[k][last.axis] * bytesOf(whole.dtype);
      const std::byte* first = kIsDry ? nullptr : window.memory[k].data() + skipped;
      views.push_back({whole.dtype, std::span(sizes[k]).first(whole.rank), first, strides[k].data()});
      numbers.push_back(k);
    }
    last.inputs = views;
    last.inputNumbers = numbers;
    extend(last, window.results);
  }

  [[gnu::always_inline]] int64_t renew(Operands& in) const {
    const uint32_t input = in.word();
    const uint32_t output = in.word();
    ChangedRows rows = {integer(in), integer(in)};
    const auto* positions = reinterpret_cast<const int64_t*>(buffer(in));
    const auto count = static_cast<size_t>(integer(in));
    if (!kIsDry) rows.positions = {positions, count};
    return renew(inputs_[input], output, rows);
  }

  int64_t renew(const TensorView& input, uint32_t output, const ChangedRows& rows) const {
    Output& result = outputs_[output];
    result.rank = input.shape.size();
    std::ranges::copy(input.shape, result.sizes.begin());
    measureOutput(output);
    if (kIsDry || result.bytes == 0) return placeOutput(output);
    if (result.buffer.data() == nullptr) {
      renewCache(machine_.workspace, input, rows, result);
    } else {
      copyElements(input, pointerTo(placeOutput(output)));
    }
    return addressOf(result.data);
  }

  void finish() const {
    for (const Window& window : windows_) handOut(window);
    for (const Output& result : outputs_) VMX_ASSERT(result.dtype != DType::None);
  }

  int64_t reserve(Operands& in, bool keepsContents) const {
    const uint32_t region = in.word();
    const int64_t bytes = integer(in);
    if constexpr (kIsDry) {
      machine_.dryRegions[region] = std::max(machine_.dryRegions[region], bytes);
      return 0;
    }
    if constexpr (kIsCuda) return addressOf(machine_.cuda->reserve(region, bytes, keepsContents));
    return addressOf(machine_.workspace.reserve(region, std::max<int64_t>(bytes, 1), keepsContents));
  }

  int64_t reserveOnHost(Operands& in) const {
    const uint32_t region = in.word();
    const int64_t bytes = integer(in);
    return kIsDry ? 0 : addressOf(machine_.workspace.reserve(region, std::max<int64_t>(bytes, 1)));
  }

  void swap(Operands& in) const {
    const uint32_t a = in.word();
    const uint32_t b = in.word();
    if constexpr (kIsDry) {
      std::swap(machine_.dryRegions[a], machine_.dryRegions[b]);
    } else {
      machine_.workspace.swap(a, b);
      if constexpr (kIsCuda) machine_.cuda->swap(a, b);
    }
  }

  int64_t view(Operands& in) const {
    const uint64_t base = buffer(in);
    const uint64_t offset = integer(in);
    return kIsDry && base == 0 ? 0 : static_cast<int64_t>(base + offset);
  }

  [[gnu::always_inline]] void launch(Operands& in) const {
    const uint32_t number = in.word();
    const KernelFunction kernel = kernels_[number];
    const uint32_t site = in.word();
    const int64_t work = integer(in);
    const int64_t scratchBytes = integer(in);
    const int64_t flops = integer(in);
    const int64_t bytes = integer(in);
    int64_t* const arguments = machine_.arguments.data();
    int64_t* next = arguments;
    for (const uint32_t index : in.list()) *next++ = buffers_[index];
    for (const uint32_t index : in.list()) *next++ = integers_[index];
    if constexpr (kIsCuda) {
      onDevice(site, flops, bytes, [&] {
        machine_.cuda->launch(number, site, work, scratchBytes, {arguments, next});
        return work > 0;
      });
      return;
    }
    if (work <= 0) return;
    const int64_t nanoseconds = estimateNanoseconds(flops, bytes);
    if (RunMode == Mode::Dry && !machine_.cuda) {
      machine_.scaling.add(site, number, work, nanoseconds, machine_.pool.threads());
    }
    if (kIsDry) return;

    const Launch call{.kernel = kernel, .arguments = arguments, .work = work};
    if (machine_.monitor.needsAttention(nanoseconds)) [[unlikely]] {
      machine_.monitor.attend();
      const Monitor::Clock::time_point start = Monitor::Clock::now();
      dispatch(call, site, scratchBytes, nanoseconds);
      if (machine_.monitor.isTiming()) machine_.monitor.record(site, start, flops, bytes);
    } else {
      dispatch(call, site, scratchBytes, nanoseconds);
    }
  }

  [[gnu::always_inline]] void dispatch(Launch call, uint32_t site, int64_t scratchBytes, int64_t nanoseconds) const {
    ThreadPool& pool = machine_.pool;
    if (scratchBytes > 0) {
      call.scratchStride = add(scratchBytes, kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
      call.scratch = machine_.workspace.reserve(machine_.scratchRegion(), multiply(call.scratchStride, pool.threads()));
    }
    Fault fault;
    if (ThreadPool::threadsFor(call.work, nanoseconds, pool.threads()) == 1) {
      fault.number = call.kernel(call.arguments, 0, call.work, call.scratch, fault.values.data());
    } else {
      fault = pool.run(call, nanoseconds);
    }
    if (fault.number != 0) failLaunch(machine_, site, fault);
  }

  /// `queue` says whether it gave the device anything to do.
  bool onDevice(uint32_t site, int64_t flops, int64_t bytes, const auto& queue) const {
    constexpr int64_t kQueueNanoseconds = 5000;
    if (machine_.monitor.needsAttention(kQueueNanoseconds)) machine_.monitor.attend();
    if (!machine_.monitor.isTiming()) return queue();
    machine_.cuda->startTimer();
    const bool isQueued = queue();
    if (isQueued) machine_.monitor.record(site, machine_.cuda->stopTimer(), flops, bytes);
    return isQueued;
  }

  [[gnu::always_inline]] void transfer(Operands& in, bool isToHost) const {
    const uint32_t site = in.word();
    std::byte* to = pointerTo(buffer(in));
    const std::byte* from = pointerTo(buffer(in));
    const int64_t bytes = integer(in);
    if (!kIsCuda || bytes <= 0) return;
    onDevice(site, 0, bytes, [&] {
      if (isToHost) {
        machine_.cuda->fetch({to, static_cast<size_t>(bytes)}, from);
      } else {
        machine_.cuda->send(to, {from, static_cast<size_t>(bytes)});
      }
      return true;
    });
    machine_.cuda->awaitFetches();
  }

  [[gnu::always_inline]] int64_t gemm(Operands& in) const {
    const uint32_t site = in.word();
    const bool isWanted = integer(in) != 0;
    const std::span<const uint32_t> operands = in.list();
    const std::span<const uint32_t> registers = in.list();
    if (!kIsCuda || !isWanted) return 0;
    std::array<int64_t, kGemmIntegers> values = {};
    std::ranges::transform(registers, values.begin(), [&](uint32_t index) { return integers_[index]; });
    const auto operand = [&](size_t i) { return pointerTo(buffers_[operands[i]]); };
    cuda::Gemm call = {std::bit_cast<GemmShape>(values), operand(0), operand(1), operand(2)};
    size_t count = operands.size();
    if (call.shape.hasAddend != 0) call.addend = operand(--count);
    if (count > 3) call.bias = operand(3);
    return onDevice(site, cuda::flopsOf(call.shape), cuda::trafficOf(call.shape),
                    [&] { return machine_.cuda->multiply(call); });
  }

  static ExternalCall externalCall(Operands& in) {
    return {.external = in.word(), .buffers = in.list(), .sizes = in.list()};
  }

  void infer(Operands& in) const {
    const ExternalCall call = externalCall(in);
    inferExternal(machine_, call, in.list());
  }

  void invoke(Operands& in) const {
    const ExternalCall call = externalCall(in);
    if constexpr (!kIsDry) invokeExternal(machine_, call);
  }

  Machine& machine_;
  const uint32_t* code_;
  const KernelFunction* kernels_;
  int64_t* integers_;
  int64_t* buffers_;
  std::span<const TensorView> inputs_;
  std::span<Output> outputs_;
  std::vector<Window> windows_;
};

int64_t dryRegionBytes(const Machine& machine) {
  return std::accumulate(machine.dryRegions.begin(), machine.dryRegions.end(), int64_t{0}, add);
}

/// Refuses a run that its inputs' sizes put past the memory limit, before it takes any memory or time.
void checkForecast(Machine& machine, std::span<const TensorView> inputs, std::span<Output> outputs) {
  Interpreter<Mode::Forecast>(machine, inputs, outputs).run();
  int64_t bytes = dryRegionBytes(machine);
  for (Output& output : outputs) {
    if (output.buffer.data() == nullptr) bytes = add(bytes, static_cast<int64_t>(output.bytes));
    output.clear();
  }
  machine.workspace.checkTotal(bytes);
}

}  // namespace

void interpret(Machine& machine, std::span<const TensorView> inputs, std::span<Output> outputs) {
  if (machine.workspace.hasLimit()) checkForecast(machine, inputs, outputs);
  if (!machine.cuda) return Interpreter<Mode::Cpu>(machine, inputs, outputs).run();
  const cuda::Current current(machine.cuda->device());
  try {
    machine.cuda->beginRun(inputs, outputs);
    Interpreter<Mode::Cuda>(machine, inputs, outputs).run();
    machine.cuda->endRun(outputs);
  } catch (...) {
    machine.cuda->abandonRun();
    throw;
  }
}

int64_t interpretDry(Machine& machine, std::span<const TensorView> inputs, std::span<Output> outputs) {
  Interpreter<Mode::Dry>(machine, inputs, outputs).run();
  return dryRegionBytes(machine);
}

}  // namespace vmx
