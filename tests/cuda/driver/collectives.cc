// The instructions that the lanes of a warp run together. The layouts are those of the PTX manual's sections "Matrix
// Fragments for mma.m16n8k8", "... for mma.m16n8k16 with floating point type" and "ldmatrix".

#include <algorithm>
#include <cstring>

#include "tests/cuda/driver/decode.h"

namespace standin {
namespace {

/// In the order of `mode`.
enum class Shuffle : uint8_t { Up, Down, Butterfly, Index };
enum class Vote : uint8_t { Ballot, Any, All };

void shuffle(Warp& warp, const Instruction& instruction) {
  const auto& at = instruction.operands;
  Lanes result;
  Mask undefined = warp.undefined[at[2]] | warp.undefined[at[3]];
  warp.forEachLane([&](int lane) {
    const auto distance = static_cast<int>(warp.values[at[2]][lane] & 31);
    const auto segment = static_cast<int>(warp.values[at[3]][lane] >> 8 & 31);
    const int bound = (lane & segment) | (static_cast<int>(warp.values[at[3]][lane] & 31) & ~segment);
    const auto mode = static_cast<Shuffle>(instruction.mode);
    int from = mode == Shuffle::Up          ? lane - distance
               : mode == Shuffle::Down      ? lane + distance
               : mode == Shuffle::Butterfly ? lane ^ distance
                                            : (lane & segment) | (distance & ~segment);
    if (mode == Shuffle::Up ? from < bound : from > bound) from = lane;
    result[lane] = warp.values[at[1]][from];
    undefined |= Mask{has(warp.undefined[at[1]] | ~warp.active, from)} << lane;
  });
  warp.write(at[0], result, undefined);
}

void vote(Warp& warp, const Instruction& instruction) {
  warp.requireDefined(instruction.operands[1], "a vote");
  const Mask ayes = warp.truthOf(instruction.operands[1]) & warp.active;
  const auto mode = static_cast<Vote>(instruction.mode);
  Lanes result;
  result.fill(mode == Vote::Ballot ? ayes : Mask{mode == Vote::Any ? ayes != 0 : ayes == warp.active});
  warp.write(instruction.operands[0], result, 0);
}

void match(Warp& warp, const Instruction& instruction) {
  warp.requireDefined(instruction.operands[1], "a key");
  const Lanes& keys = warp.values[instruction.operands[1]];
  Lanes result = {};
  warp.forEachLane([&](int lane) {
    for (int other = 0; other < kLanes; ++other) {
      result[lane] |= Mask{extended(keys[lane] ^ keys[other], instruction.type) == 0} << other & warp.active;
    }
  });
  warp.write(instruction.operands[0], result, 0);
}

void syncWarp(Warp& warp, const Instruction&) {
  if (warp.active == warp.alive) warp.block->shared.syncWarp(warp.number);
}

/// Lanes 8i to 8i + 7 give the addresses of the rows of matrix i. Lane 4g + t receives elements 2t and 2t + 1 of its
/// row g or, if `mode` is 1, of its column g.
void loadMatrices(Warp& warp, const Instruction& instruction) {
  const int count = instruction.operandCount - 1;
  const Register address = instruction.operands[count];
  warp.requireDefined(address, "an address");
  const Lanes addresses = warp.values[address];
  for (int matrix = 0; matrix < count; ++matrix) {
    std::array<std::array<uint16_t, 8>, 8> elements;
    std::array<std::array<uint8_t, 16>, 8> marks;
    std::array<int, 8> rowsInBanks = {};
    for (int row = 0; row < 8; ++row) {
      const uint64_t start = addresses[8 * matrix + row] + instruction.offset;
      // Many lanes receive the row, and two of them suffice to race with any one writer.
      warp.lane = 4 * row;
      warp.reach(instruction.space, start, 16, Access::Read);
      ++warp.lane;
      const Bytes bytes = warp.reach(instruction.space, start, 16, Access::Read);
      std::memcpy(elements[row].data(), bytes.data, 16);
      std::memcpy(marks[row].data(), bytes.marks, 16);
      ++rowsInBanks[start / 16 % 8];
    }
    warp.block->statistics.bankConflicts += std::ranges::max(rowsInBanks) - 1;
    const bool isWhole = std::memchr(&marks, kUndefined, sizeof(marks)) == nullptr;
    Lanes result = {};
    Mask undefined = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int half = 0; half < 2; ++half) {
        int row = lane / 4;
        int column = lane % 4 * 2 + half;
        if (instruction.mode != 0) std::swap(row, column);
        result[lane] |= uint64_t{elements[row][column]} << 16 * half;
        if (!isWhole && std::memchr(&marks[row][2 * column], kUndefined, 2) != nullptr) undefined |= 1u << lane;
      }
    }
    warp.write(instruction.operands[matrix], result, undefined);
  }
}

enum class Operand : uint8_t { Tf32, F16, Bf16 };

template <Operand kType>
float elementOf(uint64_t bits, int i) {
  if constexpr (kType == Operand::Tf32)
    return truncatedToTf32(bits);
  else if constexpr (kType == Operand::F16)
    return fromBits<Half>(bits >> 16 * i);
  else
    return fromBrainBits(bits >> 16 * i);
}

/// All four lanes of each group in which `lanes` has one.
Mask wholeGroups(Mask lanes) { return ((lanes | lanes >> 1 | lanes >> 2 | lanes >> 3) & 0x11111111) * 15; }

/// D (16 x 8) = A (16 x k) * B (k x 8) + C. A register holds p = k / 8 elements. In lane 4g + t,
///   register r of A starts at row g + 8 * (r % 2) and column p * t + k / 2 * (r / 2);
///   register r of B starts at row p * t + k / 2 * r and column g;
///   register r of C and D is row g + 8 * (r / 2), column 2t + r % 2.
template <Operand kType>
void multiplyMatrices(Warp& warp, const Instruction& instruction) {
  constexpr int kPacked = kType == Operand::Tf32 ? 1 : 2;
  constexpr int kDepth = 8 * kPacked;
  const Register* d = instruction.operands.data();
  const Register* a = d + 4;
  const Register* b = a + 4;
  const Register* c = b + 2;
  std::array<std::array<float, kDepth>, 16> left;
  std::array<std::array<float, 8>, kDepth> right;
  std::array<std::array<float, 8>, 16> sums;
  for (int lane = 0; lane < kLanes; ++lane) {
    const int g = lane / 4;
    const int t = lane % 4;
    for (int r = 0; r < 4; ++r) {
      sums[g + 8 * (r / 2)][2 * t + r % 2] = fromBits<float>(warp.values[c[r]][lane]);
      for (int i = 0; i < kPacked; ++i) {
        left[g + 8 * (r % 2)][kPacked * t + kDepth / 2 * (r / 2) + i] = elementOf<kType>(warp.values[a[r]][lane], i);
        if (r < 2) right[kPacked * t + kDepth / 2 * r + i][g] = elementOf<kType>(warp.values[b[r]][lane], i);
      }
    }
  }
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < kDepth; ++k) {
      for (int column = 0; column < 8; ++column) sums[row][column] += left[row][k] * right[k][column];
    }
  }

  const Mask badColumns = wholeGroups(warp.undefined[b[0]] | warp.undefined[b[1]]);
  std::array<Mask, 4> undefined;
  for (int r = 0; r < 4; ++r) {
    undefined[r] = warp.undefined[c[r]] | wholeGroups(warp.undefined[a[r / 2]] | warp.undefined[a[r / 2 + 2]]);
    for (int t = 0; t < 4; ++t) undefined[r] |= has(badColumns, 4 * (2 * t + r % 2)) ? 0x11111111u << t : 0;
  }
  for (int r = 0; r < 4; ++r) {
    Lanes result;
    for (int lane = 0; lane < kLanes; ++lane) result[lane] = toBits(sums[lane / 4 + 8 * (r / 2)][lane % 4 * 2 + r % 2]);
    warp.write(d[r], result, undefined[r]);
  }
  ++warp.block->statistics.matrixProducts;
}

Meaning matrixProduct(Mnemonic& mnemonic, const Instruction& instruction) {
  static constexpr std::array<std::pair<std::string_view, Handler>, 3> kForms = {{
      {"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", multiplyMatrices<Operand::Tf32>},
      {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", multiplyMatrices<Operand::F16>},
      {"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", multiplyMatrices<Operand::Bf16>},
  }};
  for (const auto& [form, handler] : kForms) {
    if (instruction.text.substr(0, instruction.text.find_first_of(" \t\n")) != form) continue;
    mnemonic = Mnemonic("mma");
    return {handler, 14};
  }
  return {};
}

Meaning collective(Mnemonic& mnemonic, Instruction& instruction) {
  const std::string_view name = mnemonic.name();
  if (name == "shfl" && mnemonic.take("sync") && mnemonic.take("b32")) {
    instruction.mode = mnemonic.takeOneOf({"up", "down", "bfly", "idx"});
    return instruction.mode < 0 ? Meaning() : Meaning{shuffle, 5};
  }
  if (name == "vote" && mnemonic.take("sync")) {
    instruction.mode = mnemonic.takeOneOf({"ballot", "any", "all"});
    return instruction.mode >= 0 && mnemonic.take(instruction.mode == 0 ? "b32" : "pred") ? Meaning{vote, 3}
                                                                                          : Meaning();
  }
  if (name == "match" && mnemonic.take("any") && mnemonic.take("sync")) {
    instruction.type = mnemonic.takeType();
    return instruction.type.bits < 32 ? Meaning() : Meaning{match, 3};
  }
  if (name == "bar" && mnemonic.take("warp") && mnemonic.take("sync")) return {syncWarp, 1};
  if (name == "mma") return matrixProduct(mnemonic, instruction);
  if (name == "ldmatrix" && mnemonic.take("sync") && mnemonic.take("aligned") && mnemonic.take("m8n8") &&
      mnemonic.take("b16") && mnemonic.take("shared")) {
    instruction.space = Space::Shared;
    instruction.mode = mnemonic.take("trans") ? 1 : 0;
    const int log = mnemonic.takeOneOf({"x1", "x2", "x4"});
    return log < 0 ? Meaning() : Meaning{loadMatrices, (1 << log) + 1};
  }
  return {};
}

}  // namespace

Meaning decodeCollective(Mnemonic& mnemonic, Instruction& instruction) {
  const Meaning meaning = collective(mnemonic, instruction);
  if (meaning.run != nullptr) {
    instruction.flow = mnemonic.name() == "mma" || mnemonic.name() == "ldmatrix" ? Flow::WholeWarp : Flow::Members;
  }
  return meaning;
}

}  // namespace standin
