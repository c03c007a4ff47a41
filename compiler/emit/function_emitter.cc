#include "compiler/emit/function_emitter.h"

#include <algorithm>

#include "compiler/emit/entry.h"
#include "compiler/emit/launch_emitter.h"
#include "compiler/emit/steps.h"
#include "compiler/ir/rewrite.h"
#include "format/memory_checks.h"

namespace vmx::compiler {
namespace {

using Buffer = Assembler::Buffer;
using Integer = Assembler::Integer;

class FunctionEmitter {
 public:
  FunctionEmitter(Graph& graph, const Target& target, Module& module)
      : graph_(graph), target_(target), module_(module), fusion_(graph) {}

  std::vector<Remark> emit(const Signature& signature, fb::FunctionT& function) {
    emitEntry(signature, graph_.scope(), assembler_, sizes_, module_);
    const Users users(graph_);
    for (const auto& op : graph_.body().ops) {
      // An input with strides is copied here, which a cache that is only extended must not be.
      if (const auto* parameter = op->as<op::Parameter>(); parameter != nullptr && !users.of(op->result()).empty()) {
        assembler_.emit(Opcode::Input, {newBuffer(op->result()), static_cast<uint32_t>(parameter->number)});
      }
    }
    emitRegion(graph_.body());
    assembler_.emit(Opcode::Return);
    assembler_.finish(function);
    return launches_.remarks();
  }

 private:
  Buffer newBuffer(Value value) { return buffers_[value] = assembler_.newBuffer(); }

  Buffer bufferOf(Value value) {
    value = fusion_.ownerOf(value);
    const auto* constant = value.madeBy<op::Constant>();
    return constant != nullptr ? assembler_.weight(module_.addWeight(constant->data)) : buffers_.at(value);
  }

  Integer sizeInBytes(Value value) { return sizes_(value.count() * bytesOf(value.dtype())); }
  void point(Buffer buffer, Buffer at) { assembler_.emit(Opcode::View, {buffer, at, assembler_.constant(0)}); }

  /// Memory for `value` in a region of the VM.
  Buffer reserve(uint32_t memory, Value value) { return reserve(memory, sizeInBytes(value)); }

  Buffer reserve(uint32_t memory, Integer bytes) {
    const Buffer buffer = assembler_.newBuffer();
    assembler_.emit(Opcode::Arena, {buffer, memory, bytes});
    return buffer;
  }

  /// Makes the state of a loop as large as the concat that appends to it.
  Buffer grow(uint32_t memory, Value concat) {
    const Buffer state = bufferOf(concat.operand(0));
    assembler_.emit(Opcode::Grow, {state, memory, sizeInBytes(concat)});
    return state;
  }

  /// In a loop's body, `carriedTo` has the regions of the VM that take the state for the next turn.
  RegionPlan emitRegion(const Region& region, const Op* loop = nullptr, const std::vector<uint32_t>& carriedTo = {}) {
    RegionPlan plan = planRegion(region, loop, fusion_, target_, module_.pool);
    auto nextArena = [&](Value value) {
      return std::ranges::find_if(plan.arenas, [&](const Arena& arena) { return arena.values.front() == value; });
    };
    for (const Step& step : plan.steps) {
      for (const Value result : step.born) {
        if (const auto output = plan.outputs.find(result); output != plan.outputs.end()) {
          buffers_[result] = emitOutput(*output->second);
        } else if (const auto carried = plan.carried.find(result); carried != plan.carried.end()) {
          const uint32_t memory = carriedTo[carried->second];
          buffers_[result] = fusion_.growsInPlace(result) ? grow(memory, result) : reserve(memory, result);
        } else if (const auto arena = nextArena(result); arena != plan.arenas.end()) {
          emitArena(*arena);
        }
      }
      emitStep(step);
    }
    return plan;
  }

  void emitStep(const Step& step) {
    const Op& op = *step.op;
    if (const auto* check = op.as<op::Check>()) {
      assembler_.emit(Opcode::Check, {sizes_(check->condition), module_.addMessage(check->failure.parts),
                                      sizes_(check->failure.values)});
    } else if (const auto* seed = op.as<op::Seed>()) {
      assembler_.emit(Opcode::Seed, {sizes_.bind(seed->binds[0])});
    } else if (const auto* read = op.as<op::Read>()) {
      for (uint32_t i = 0; i < read->binds.size(); ++i) {
        assembler_.emit(Opcode::Read, {sizes_.bind(read->binds[i]), bufferOf(op.operands[0]), i});
      }
    }
    if (op.is<op::Extend>()) emitExtend(op);
    if (op.is<op::Renew>()) emitRenew(op);
    if (op.is<op::If>()) emitIf(op);
    if (op.is<op::Loop>()) emitLoop(op);
    if (op.is<op::Infer, op::Invoke>()) emitExternal(op);
    for (const Launch& launch : step.launches) {
      std::vector<Buffer> buffers;
      for (const Value value : launch.buffers) buffers.push_back(value ? bufferOf(value) : emitOutput(op));
      launches_.emit(launch, buffers);
    }
  }

  void emitExtend(const Op& op) {
    const op::Extend& extend = *op.as<op::Extend>();
    auto words = [](const std::vector<int>& numbers) { return std::vector<uint32_t>(numbers.begin(), numbers.end()); };
    std::vector<Buffer> caches;
    for (const Value result : op.results()) caches.push_back(newBuffer(result));
    const Integer capacity = sizes_.bind(extend.binds[0]);
    const auto axis = static_cast<uint32_t>(extend.axis);
    const Integer kept = sizes_(extend.kept);
    const Integer length = sizes_(extend.length);
    if (extend.dropped == 0) {
      return assembler_.emit(Opcode::Extend,
                             {capacity, axis, kept, length, words(extend.inputs), words(extend.outputs), caches});
    }
    assembler_.emit(Opcode::Slide, {capacity, axis, kept, length, words(extend.inputs), words(extend.outputs), caches,
                                    sizes_(extend.dropped)});
  }

  void emitRenew(const Op& op) {
    const auto [axis, input, output] = *op.as<op::Renew>();
    const Value memory = op.result();
    const Value positions = op.operands[0];
    const Dim rowBytes = elementCount(slice(memory.shape(), axis + 1)) * bytesOf(memory.dtype());
    assembler_.emit(Opcode::Renew,
                    {newBuffer(memory), static_cast<uint32_t>(input), static_cast<uint32_t>(output),
                     sizes_(memory.size(axis)), sizes_(rowBytes), bufferOf(positions), sizes_(positions.count())});
  }

  std::vector<Integer> bindAll(std::span<const Dim> symbols) {
    std::vector<Integer> registers;
    for (const Dim symbol : symbols) registers.push_back(sizes_.bind(symbol));
    return registers;
  }

  /// All at once, so that a size may be the old value of one of the registers.
  void assign(const std::vector<Integer>& registers, const std::vector<Dim>& sizes) {
    std::vector<Integer> sources = sizes_(sizes);
    for (Integer& source : sources) {
      if (std::ranges::find(registers, source) == registers.end()) continue;
      const Integer old = std::exchange(source, assembler_.newInteger());
      assembler_.emit(Opcode::Move, {source, old});
    }
    for (size_t i = 0; i < registers.size(); ++i) assembler_.emit(Opcode::Move, {registers[i], sources[i]});
  }

  /// The results are not copied: they point to wherever the branch that ran has them.
  void emitIf(const Op& op) {
    const op::If& branch = *op.as<op::If>();
    const std::vector<Integer> bound = bindAll(branch.binds);
    for (const Value result : op.results()) newBuffer(result);
    auto emitSide = [&](const Region& region) {
      sizes_.inBlock([&] {
        emitRegion(region);
        assign(bound, region.sizes);
        for (const Value result : op.results()) point(buffers_.at(result), bufferOf(region.results[result.number()]));
      });
    };
    const Assembler::Label otherwise = assembler_.newLabel();
    const Assembler::Label end = assembler_.newLabel();
    assembler_.emit(Opcode::Unless, {sizes_(branch.condition), otherwise});
    emitSide(op.regions[0]);
    assembler_.emit(Opcode::Jump, {end});
    assembler_.place(otherwise);
    emitSide(op.regions[1]);
    assembler_.place(end);
  }

  /// A result of a loop that gains a row in each turn.
  struct Stack {
    Value row;
    Buffer buffer;
    uint32_t memory;
    Integer bytes;
  };

  void emitLoop(const Op& op) {
    const op::Loop& loop = *op.as<op::Loop>();
    const Region& body = op.regions[0];
    const std::vector<Integer> bound = bindAll(loop.binds);
    assign(bound, loop.initial);
    std::vector<Stack> stacks;
    std::vector<uint32_t> next(op.operands.size());
    for (uint32_t& memory : next) memory = assembler_.newRegion();
    for (const Value result : op.results()) {
      const Buffer buffer = newBuffer(result);
      if (result.number() < std::ssize(op.operands)) {
        const Value first = op.operands[result.number()];
        const bool grows = fusion_.growsInPlace(fusion_.ownerOf(body.results[result.number()]));
        point(buffer, grows ? reserve(next[result.number()], first) : bufferOf(first));
        if (grows) emitCopy(first, buffer);
        continue;
      }
      stacks.push_back({body.results[result.number()], buffer, assembler_.newRegion(), assembler_.newInteger()});
      assembler_.emit(Opcode::Arena, {buffer, stacks.back().memory, assembler_.constant(0)});
      assembler_.emit(Opcode::Move, {stacks.back().bytes, assembler_.constant(0)});
    }
    for (const auto& inner : body.ops) {
      if (const auto* parameter = inner->as<op::Parameter>()) {
        buffers_[inner->result()] = buffers_.at(op.result(parameter->number));
      }
    }

    const Assembler::Label head = assembler_.newLabel();
    const Assembler::Label end = assembler_.newLabel();
    assembler_.place(head);
    sizes_.inBlock([&] {
      assembler_.emit(Opcode::Unless, {sizes_(loop.condition), end});
      emitTurn(op, next, stacks);
      assign(bound, body.sizes);
      assembler_.emit(Opcode::Jump, {head});
    });
    assembler_.place(end);
  }

  /// Each part of the state has two regions of the VM, which change places after the turn has read one and filled the
  /// other. One that only grows stays in its first.
  void emitTurn(const Op& op, const std::vector<uint32_t>& next, const std::vector<Stack>& stacks) {
    const Region& body = op.regions[0];
    const RegionPlan plan = emitRegion(body, &op, next);
    for (const Stack& stack : stacks) emitAppend(stack);

    std::vector<std::pair<Buffer, Buffer>> moves;
    for (size_t k = 0; k < next.size(); ++k) {
      const Value value = body.results[k];
      const Buffer state = buffers_.at(op.result(static_cast<int>(k)));
      if (bufferOf(value) == state) continue;
      const auto placed = plan.carried.find(fusion_.ownerOf(value));
      const bool isInPlace = placed != plan.carried.end() && placed->second == k;
      moves.emplace_back(state, isInPlace ? bufferOf(value) : reserve(next[k], value));
      if (!isInPlace) emitCopy(value, moves.back().second);
      assembler_.emit(Opcode::Swap, {next[k], assembler_.newRegion()});
    }
    for (const auto& [state, filled] : moves) point(state, filled);
  }

  void emitAppend(const Stack& stack) {
    const Integer bytes = sizes_.compute(Opcode::Add, stack.bytes, sizeInBytes(stack.row));
    const Buffer place = assembler_.newBuffer();
    assembler_.emit(Opcode::Grow, {stack.buffer, stack.memory, bytes});
    assembler_.emit(Opcode::View, {place, stack.buffer, stack.bytes});
    emitCopy(stack.row, place);
    assembler_.emit(Opcode::Move, {stack.bytes, bytes});
  }

  void emitCopy(Value value, Buffer destination) {
    const Launch launch = lowerCopy(value, fusion_, module_.pool);
    std::vector<Buffer> buffers;
    for (const Value source : launch.buffers) buffers.push_back(source ? bufferOf(source) : destination);
    launches_.emit(launch, buffers);
  }

  void emitExternal(const Op& op) {
    std::vector<Buffer> buffers;
    for (const std::vector<Value>& values : {op.operands, op.results()}) {
      for (const Value value : values) buffers.push_back(bufferOf(value));
    }
    launches_.emitExternal(op, buffers);
  }

  Buffer emitOutput(const Op& op) {
    const op::Output& output = *op.as<op::Output>();
    const Buffer buffer = assembler_.newBuffer();
    assembler_.emit(Opcode::Output, {buffer, static_cast<uint32_t>(output.number), sizes_(output.rank),
                                     sizes_(op.operands[0].shape())});
    return buffer;
  }

  void emitArena(const Arena& arena) {
    const std::vector<Buffer> slots = checksMemory() ? separateSlots(arena.plan) : adjoiningSlots(arena.plan);
    for (size_t i = 0; i < arena.values.size(); ++i) buffers_[arena.values[i]] = slots[arena.plan.slotOf[i]];
  }

  Integer largestOf(std::span<const Dim> sizes, int64_t step) {
    Integer largest = sizes_(roundUp(sizes[0], step));
    for (const Dim size : sizes.subspan(1)) largest = sizes_.compute(Opcode::Max, largest, sizes_(roundUp(size, step)));
    return largest;
  }

  std::vector<Buffer> adjoiningSlots(const MemoryPlan& plan) {
    std::vector<Integer> ends;
    for (const std::vector<Dim>& sizes : plan.slotBytes) {
      const Integer bytes = largestOf(sizes, kBufferAlignment);
      ends.push_back(ends.empty() ? bytes : sizes_.compute(Opcode::Add, ends.back(), bytes));
    }
    std::vector<Buffer> slots = {reserve(assembler_.newRegion(), ends.back())};
    for (const Integer offset : std::span(ends).first(ends.size() - 1)) {
      slots.push_back(assembler_.newBuffer());
      assembler_.emit(Opcode::View, {slots.back(), slots[0], offset});
    }
    return slots;
  }

  std::vector<Buffer> separateSlots(const MemoryPlan& plan) {
    std::vector<Buffer> slots;
    for (const std::vector<Dim>& sizes : plan.slotBytes) {
      slots.push_back(reserve(assembler_.newRegion(), largestOf(sizes, 1)));
    }
    return slots;
  }

  Graph& graph_;
  const Target& target_;
  Module& module_;
  Fusion fusion_;
  Assembler assembler_;
  SizeEmitter sizes_{assembler_};
  LaunchEmitter launches_{graph_, target_, module_, assembler_, sizes_};
  std::unordered_map<Value, Buffer> buffers_;
};

}  // namespace

std::vector<Remark> emitFunction(Graph& graph, const Signature& signature, const Target& target, Module& module) {
  auto function = std::make_unique<fb::FunctionT>();
  describeFunction(signature, graph, *function);
  function->device = target.device();
  function->code_set = target.codeSet();
  std::vector<Remark> remarks = FunctionEmitter(graph, target, module).emit(signature, *function);
  for (Remark& remark : remarks) remark.function = signature.name;
  module.executable.functions.push_back(std::move(function));
  return remarks;
}

}  // namespace vmx::compiler
