// The instructions of the tensor cores. The layouts are those of the PTX manual's sections "Matrix Fragments for
// mma.m16n8k8", "... m16n8k16", "... m16n8k32" and "ldmatrix". The manual leaves those of wmma open, so they are two
// fragments of mma side by side.

#include <algorithm>
#include <cstring>

#include "tests/cuda/driver/decode.h"

namespace standin {
namespace {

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

enum class Operand : uint8_t { Tf32, F16, Bf16, U8, I8 };

template <Operand kType>
auto elementOf(uint64_t bits, int i) {
  if constexpr (kType == Operand::Tf32)
    return truncatedToTf32(bits);
  else if constexpr (kType == Operand::F16)
    return float{fromBits<Half>(bits >> 16 * i)};
  else if constexpr (kType == Operand::Bf16)
    return fromBrainBits(bits >> 16 * i);
  else
    return static_cast<uint32_t>(extended(bits >> 8 * i, {kType == Operand::U8 ? 'u' : 's', 8}));
}

/// All four lanes of each group in which `lanes` has one.
Mask wholeGroups(Mask lanes) { return ((lanes | lanes >> 1 | lanes >> 2 | lanes >> 3) & 0x11111111) * 15; }

/// D (16 x 8) = A (16 x k) * B (k x 8) + C. A register holds p = k / 8 elements. In lane 4g + t,
///   register r of A starts at row g + 8 * (r % 2) and column p * t + k / 2 * (r / 2);
///   register r of B starts at row p * t + k / 2 * r and column g;
///   register r of C and D is row g + 8 * (r / 2), column 2t + r % 2.
template <Operand kType, Operand kRightType = kType>
void multiplyMatrices(Warp& warp, const Instruction& instruction) {
  constexpr int kPacked = kType == Operand::Tf32 ? 1 : kType >= Operand::U8 ? 4 : 2;
  using Sum = decltype(elementOf<kType>(0, 0));
  constexpr int kDepth = 8 * kPacked;
  const Register* d = instruction.operands.data();
  const Register* a = d + 4;
  const Register* b = a + 4;
  const Register* c = b + 2;
  std::array<std::array<Sum, kDepth>, 16> left;
  std::array<std::array<Sum, 8>, kDepth> right;
  std::array<std::array<Sum, 8>, 16> sums;
  for (int lane = 0; lane < kLanes; ++lane) {
    const int g = lane / 4;
    const int t = lane % 4;
    for (int r = 0; r < 4; ++r) {
      sums[g + 8 * (r / 2)][2 * t + r % 2] = fromBits<Sum>(warp.values[c[r]][lane]);
      for (int i = 0; i < kPacked; ++i) {
        left[g + 8 * (r % 2)][kPacked * t + kDepth / 2 * (r / 2) + i] = elementOf<kType>(warp.values[a[r]][lane], i);
        if (r < 2) right[kPacked * t + kDepth / 2 * r + i][g] = elementOf<kRightType>(warp.values[b[r]][lane], i);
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

/// The operands of float16 have eight registers each, of which the last four repeat the first.
template <Operand kType>
void multiplyWide(Warp& warp, const Instruction& instruction) {
  constexpr int kRegisters = kType == Operand::F16 ? 8 : 4;
  const Register* d = instruction.operands.data();
  const Register* a = d + 8;
  const Register* b = a + kRegisters;
  const Register* c = b + kRegisters;
  for (int half = 0; half < 2; ++half, d += 4, b += 2, c += 4) {
    multiplyMatrices<kType>(
        warp, {.operands = {d[0], d[1], d[2], d[3], a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]}});
  }
}

/// `mode` is 0 for a left operand that lies row by row, and 1 for a right one that lies column by column.
void loadWide(Warp& warp, const Instruction& instruction) {
  const int count = instruction.operandCount - 2;
  for (int r = 0; r < count; ++r) {
    const int far = instruction.mode == 0 ? r % 2 : r / 2 % 2;
    const int deep = instruction.mode == 0 ? r / 2 % 2 : r % 2;
    Lanes words = {};
    Mask undefined = 0;
    warp.forEachLane([&](int lane) {
      const uint64_t pitch =
          static_cast<uint32_t>(warp.values[instruction.operands[count + 1]][lane]) * instruction.sourceType.bits / 8;
      const uint64_t address = warp.values[instruction.operands[count]][lane] + instruction.offset +
                               (lane / 4 + 8 * far) * pitch + (lane % 4 + 4 * deep) * sizeof(uint32_t);
      const Bytes bytes = warp.reach(instruction.space, address, sizeof(uint32_t), Access::Read);
      std::memcpy(&words[lane], bytes.data, sizeof(uint32_t));
      undefined |= Mask{std::memchr(bytes.marks, kUndefined, sizeof(uint32_t)) != nullptr} << lane;
    });
    warp.write(instruction.operands[r], words, undefined);
  }
}

void storeWide(Warp& warp, const Instruction& instruction) {
  const auto& at = instruction.operands;
  for (int r = 0; r < 8; ++r) {
    warp.forEachLane([&](int lane) {
      const uint64_t pitch = static_cast<uint32_t>(warp.values[at[9]][lane]);
      const uint64_t element = (lane / 4 + r / 2 % 2 * 8) * pitch + (r / 4 * 8 + lane % 4 * 2 + r % 2);
      const Bytes bytes =
          warp.reach(instruction.space, warp.values[at[0]][lane] + instruction.offset + element * sizeof(float),
                     sizeof(float), Access::Write);
      std::memcpy(bytes.data, &warp.values[at[r + 1]][lane], sizeof(float));
      std::memset(bytes.marks, has(warp.undefined[at[r + 1]], lane) ? kUndefined : warp.block->launchMark,
                  sizeof(float));
    });
  }
}

Meaning matrixProduct(Mnemonic& mnemonic, const Instruction& instruction) {
  static constexpr std::array<std::pair<std::string_view, Meaning>, 8> kForms = {{
      {"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", {multiplyMatrices<Operand::Tf32>, 14}},
      {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", {multiplyMatrices<Operand::F16>, 14}},
      {"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", {multiplyMatrices<Operand::Bf16>, 14}},
      {"mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32", {multiplyMatrices<Operand::U8, Operand::I8>, 14}},
      {"mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32", {multiplyMatrices<Operand::I8>, 14}},
      {"wmma.mma.sync.aligned.row.col.m16n16k8.f32.tf32.tf32.f32", {multiplyWide<Operand::Tf32>, 24}},
      {"wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32", {multiplyWide<Operand::F16>, 32}},
      {"wmma.mma.sync.aligned.row.col.m16n16k16.f32.bf16.bf16.f32", {multiplyWide<Operand::Bf16>, 24}},
  }};
  for (const auto& [form, meaning] : kForms) {
    if (instruction.text.substr(0, instruction.text.find_first_of(" \t\n")) != form) continue;
    mnemonic = Mnemonic("mma");
    return meaning;
  }
  return {};
}

Meaning wideAccess(Mnemonic& mnemonic, Instruction& instruction) {
  instruction.space = mnemonic.takeSpace();
  if (mnemonic.takeOneOf({"m16n16k8", "m16n16k16"}) < 0) return {};
  if (mnemonic.take("store"))
    return mnemonic.take("d") && mnemonic.take("row") && mnemonic.take("f32") ? Meaning{storeWide, 10} : Meaning();
  instruction.mode = mnemonic.takeOneOf({"a", "b"});
  const int type = mnemonic.takeOneOf({"tf32", "f16", "bf16"});
  instruction.sourceType.bits = type == 0 ? 32 : 16;
  if (!mnemonic.take("load") || type < 0 || instruction.mode < 0 ||
      !mnemonic.take(instruction.mode == 0 ? "row" : "col"))
    return {};
  return {loadWide, type == 1 ? 10 : 6};
}

Meaning matrices(Mnemonic& mnemonic, Instruction& instruction) {
  const std::string_view name = mnemonic.name();
  if (name == "mma" || instruction.text.starts_with("wmma.mma")) return matrixProduct(mnemonic, instruction);
  if (name == "wmma" && mnemonic.take("sync") && mnemonic.take("aligned")) return wideAccess(mnemonic, instruction);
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

Meaning decodeMatrices(Mnemonic& mnemonic, Instruction& instruction) {
  const Meaning meaning = matrices(mnemonic, instruction);
  if (meaning.run != nullptr) instruction.flow = Flow::WholeWarp;
  return meaning;
}

}  // namespace standin
