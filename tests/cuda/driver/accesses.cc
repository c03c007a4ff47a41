// Loads, stores, atomics and asynchronous copies.

#include <algorithm>
#include <cstring>

#include "tests/cuda/driver/decode.h"
#include "tests/cuda/driver/failure.h"

namespace standin {
namespace {

template <typename T>
T read(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

template <typename T>
T repeated(uint8_t byte) {
  return static_cast<T>(0x0101010101010101u * byte);
}

template <typename T>
bool hasByte(T word, uint8_t byte) {
  const T rest = word ^ repeated<T>(byte);
  return ((rest - repeated<T>(1)) & ~rest & repeated<T>(0x80)) != 0;
}

/// `mode` is 1 if it goes through the read-only cache, which may not see what the same launch wrote.
template <typename T>
void load(Warp& warp, const Instruction& instruction) {
  const int count = instruction.operandCount - 1;
  const Register address = instruction.operands[count];
  warp.requireDefined(address, "an address");
  std::array<Lanes, 4> results;
  std::array<Mask, 4> undefined = {};
  warp.forEachLane([&](int lane) {
    const Bytes bytes =
        warp.reach(instruction.space, warp.values[address][lane] + instruction.offset, count * sizeof(T), Access::Read);
    for (int i = 0; i < count; ++i) {
      results[i][lane] = extended(read<T>(bytes.data + i * sizeof(T)), instruction.type);
      const T marks = read<T>(bytes.marks + i * sizeof(T));
      undefined[i] |= Mask{hasByte(marks, kUndefined)} << lane;
      if (instruction.mode != 0 && hasByte(marks, warp.block->launchMark)) {
        throw Failure(Result::LaunchFailed, "a read-only load of what the same launch wrote");
      }
    }
  });
  for (int i = 0; i < count; ++i) warp.write(instruction.operands[i], results[i], undefined[i]);
}

template <typename T>
void store(Warp& warp, const Instruction& instruction) {
  const int count = instruction.operandCount - 1;
  const Register address = instruction.operands[0];
  warp.requireDefined(address, "an address");
  warp.forEachLane([&](int lane) {
    const Bytes bytes = warp.reach(instruction.space, warp.values[address][lane] + instruction.offset,
                                   count * sizeof(T), Access::Write);
    for (int i = 0; i < count; ++i) {
      const Register source = instruction.operands[i + 1];
      std::memcpy(bytes.data + i * sizeof(T), &warp.values[source][lane], sizeof(T));
      std::memset(bytes.marks + i * sizeof(T), has(warp.undefined[source], lane) ? kUndefined : warp.block->launchMark,
                  sizeof(T));
    }
  });
}

Meaning loadOrStore(Mnemonic& mnemonic, Instruction& instruction) {
  const bool isLoad = mnemonic.name() == "ld";
  instruction.space = mnemonic.takeSpace();
  instruction.mode = isLoad && instruction.space == Space::Global && mnemonic.take("nc") ? 1 : 0;
  mnemonic.takeOneOf({"volatile", "ca", "cg", "cs"});
  const int count = 1 << (mnemonic.takeOneOf({"v2", "v4"}) + 1);
  instruction.type = mnemonic.takeType();
  if (count * instruction.type.bits > 128) return {};
  switch (instruction.type.bits) {
    case 8: return {isLoad ? load<uint8_t> : store<uint8_t>, count + 1};
    case 16: return {isLoad ? load<uint16_t> : store<uint16_t>, count + 1};
    case 32: return {isLoad ? load<uint32_t> : store<uint32_t>, count + 1};
    case 64: return {isLoad ? load<uint64_t> : store<uint64_t>, count + 1};
    default: return {};
  }
}

/// In the order of `mode`.
enum class Atomic : uint8_t { Add, Min, Max, And, Or, Xor, Exchange, Swap };

uint64_t updated(Atomic op, Type type, uint64_t old, uint64_t operand, uint64_t replacement) {
  const bool isLess = type.kind == 's' ? static_cast<int64_t>(operand) < static_cast<int64_t>(old) : operand < old;
  switch (op) {
    case Atomic::Add: return old + operand;
    case Atomic::Min: return isLess ? operand : old;
    case Atomic::Max: return isLess ? old : operand;
    case Atomic::And: return old & operand;
    case Atomic::Or: return old | operand;
    case Atomic::Xor: return old ^ operand;
    case Atomic::Exchange: return operand;
    default: return old == operand ? replacement : old;
  }
}

void atomic(Warp& warp, const Instruction& instruction) {
  const auto& at = instruction.operands;
  const Register last = at[instruction.operandCount - 1];
  const Type type = instruction.type;
  const uint32_t size = type.bits / 8;
  warp.requireDefined(at[1], "an address");
  Lanes result;
  Mask undefined = 0;
  // The last lane goes first, so that nothing comes to rely on their order.
  for (int lane = kLanes; lane-- > 0;) {
    if (!has(warp.active, lane)) continue;
    warp.lane = lane;
    const Bytes bytes =
        warp.reach(instruction.space, warp.values[at[1]][lane] + instruction.offset, size, Access::Atomic);
    uint64_t old = 0;
    std::memcpy(&old, bytes.data, size);
    result[lane] = extended(old, type);
    undefined |= Mask{std::memchr(bytes.marks, kUndefined, size) != nullptr} << lane;
    const auto op = static_cast<Atomic>(instruction.mode);
    const uint64_t value =
        updated(op, type, result[lane], extended(warp.values[at[2]][lane], type), warp.values[last][lane]);
    const Mask spoilt = warp.undefined[at[2]] | warp.undefined[last] | (op == Atomic::Exchange ? 0 : undefined);
    std::memcpy(bytes.data, &value, size);
    std::memset(bytes.marks, has(spoilt, lane) ? kUndefined : warp.block->launchMark, size);
  }
  warp.write(at[0], result, undefined);
}

/// The bytes arrive at once, but SharedMemory lets nothing touch them until the copy has been awaited.
void startCopy(Warp& warp, const Instruction& instruction) {
  const auto& at = instruction.operands;
  const Register wanted = at[instruction.operandCount - 1];
  const auto size = static_cast<uint32_t>(warp.values[at[2]][0]);
  for (const Register address : {at[0], at[1]}) warp.requireDefined(address, "an address");
  warp.requireDefined(wanted, "a size");
  if (size != 16 && (instruction.type.bits != 0 || (size != 4 && size != 8))) {
    throw Failure(Result::LaunchFailed, "a copy of {} bytes", size);
  }
  warp.forEachLane([&](int lane) {
    const auto address = static_cast<uint32_t>(warp.values[at[0]][lane] + instruction.mode);
    const uint64_t source = warp.values[at[1]][lane] + instruction.offset;
    const auto given = static_cast<uint32_t>(warp.values[wanted][lane]);
    const uint32_t taken = !instruction.endsInPredicate ? given : (given & 1) != 0 ? 0 : size;
    if (taken > size) throw Failure(Result::LaunchFailed, "{} bytes of source for a copy of {}", taken, size);
    if (taken != 0 && source % size != 0)
      throw Failure(Result::MisalignedAddress, "misaligned copy from {:#x}", source);
    const Bytes to = warp.reach(Space::Shared, address, size, Access::CopyStart);
    std::memset(to.data, 0, size);
    std::memset(to.marks, kDefined, size);
    if (taken != 0) {
      const Bytes from = warp.block->global.at(source, taken, Access::Read);
      std::memcpy(to.data, from.data, taken);
      std::memcpy(to.marks, from.marks, taken);
    }
    warp.copies.push_back(
        {address, static_cast<uint8_t>(size), static_cast<uint8_t>(lane), warp.committedGroups[lane]});
  });
}

void commitCopies(Warp& warp, const Instruction&) {
  warp.forEachLane([&](int lane) { ++warp.committedGroups[lane]; });
}

void awaitCopies(Warp& warp, const Instruction& instruction) {
  if (instruction.operandCount == 0) commitCopies(warp, instruction);
  const uint64_t mayPend = instruction.operandCount == 0 ? 0 : warp.values[instruction.operands[0]][0];
  std::erase_if(warp.copies, [&](Warp::Copy copy) {
    if (!has(warp.active, copy.lane) || copy.group + mayPend >= warp.committedGroups[copy.lane]) return false;
    warp.lane = copy.lane;
    warp.reach(Space::Shared, copy.address, copy.size, Access::CopyEnd);
    return true;
  });
}

}  // namespace

Meaning decodeAccess(Mnemonic& mnemonic, Instruction& instruction) {
  const std::string_view name = mnemonic.name();
  if ((name == "ld" && instruction.text.find("ld.param") == std::string_view::npos) || name == "st") {
    return loadOrStore(mnemonic, instruction);
  }
  if (name == "atom") {
    instruction.space = mnemonic.takeSpace();
    instruction.type = mnemonic.takeType();
    instruction.mode = mnemonic.takeOneOf({"add", "min", "max", "and", "or", "xor", "exch", "cas"});
    if (instruction.mode < 0 || instruction.type.bits < 32 || instruction.type.isFloat()) return {};
    return {atomic, static_cast<Atomic>(instruction.mode) == Atomic::Swap ? 4 : 3};
  }
  // Blocks run one by one, so there is nothing for a fence to do.
  if ((name == "membar" && mnemonic.take("gl")) ||
      (name == "fence" && mnemonic.take("acq_rel") && mnemonic.take("gpu"))) {
    return {[](Warp&, const Instruction&) {}, 0};
  }
  if (name != "cp" || !mnemonic.take("async")) return {};
  if (mnemonic.take("commit_group")) return {commitCopies, 0};
  if (mnemonic.take("wait_group")) return {awaitCopies, 1};
  if (mnemonic.take("wait_all")) return {awaitCopies, 0};
  const int cache = mnemonic.takeOneOf({"ca", "cg"});
  if (cache < 0 || !mnemonic.take("shared") || !mnemonic.take("global")) return {};
  mnemonic.take("L2::128B");
  if (cache == 1) instruction.type = {'b', 128};
  return {startCopy, instruction.operandCount == 4 ? 4 : 3};
}

}  // namespace standin
