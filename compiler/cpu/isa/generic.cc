// The microkernels that need nothing but LLVM's own vectors: one for each dtype that sums are taken in, and those
// for floats of 16 bits.

#include <array>
#include <limits>

#include "compiler/cpu/isa/microkernel.h"
#include "format/error.h"

namespace vmx::compiler {
namespace {

Val multiplyAdd(Val left, Val right, Val sums) { return fma(left, right, sums); }

Val decodeHalf(Val bits) { return decode(bits, DType::F16); }
Val decodeBrainFloat(Val bits) { return decode(bits, DType::BF16); }

/// vdpbf16ps as Intel's manual defines it: the odd pair first, and no subnormal numbers.
Val emulatedBrainFloatStep(Val left, Val right, Val sums) {
  auto flushed = [](Val x) { return select(abs(x) < std::numeric_limits<float>::min(), x * 0, x); };
  auto add = [&](Val a, Val b, Val sum) {
    return flushed(fma(flushed(bitcast(a, Kind::F32)), flushed(bitcast(b, Kind::F32)), sum));
  };
  return add(left << 16, right << 16, add(left & ~0xFFFF, right & ~0xFFFF, sums));
}

/// A row of its panel takes four cache lines, and six rows of sums fill 24 registers of that width.
constexpr Microkernel genericRow(std::string_view name, DType dtype, int64_t columns) {
  return {.name = name, .types = {dtype, dtype, dtype}, .tile = {6, columns}, .step = multiplyAdd};
}

// clang-format off
constexpr auto kGenericMicrokernels = std::to_array<Microkernel>({
    genericRow("f32", DType::F32, 64), genericRow("f64", DType::F64, 32), genericRow("i32", DType::I32, 64),
    genericRow("u32", DType::U32, 64), genericRow("i64", DType::I64, 32), genericRow("u64", DType::U64, 32),
    // name     types         tile  group needs widen            step
    {"f32f16",  kHalves,      {6, 64}, 1, 0,    decodeHalf,       multiplyAdd},
    {"f32bf16", kBrainFloats, {6, 64}, 1, 0,    decodeBrainFloat, multiplyAdd},
    {"bf16",    kBrainPairs,  {6, 64}, 2, 0,    nullptr,          emulatedBrainFloatStep},
});
// clang-format on

}  // namespace

std::vector<const Microkernel*> Isa::rowsFor(const OperandTypes& types) const {
  std::vector<const Microkernel*> rows;
  for (const std::span<const Microkernel> table : {microkernels, std::span<const Microkernel>(kGenericMicrokernels)}) {
    for (const Microkernel& row : table) {
      if (row.types == types) rows.push_back(&row);
    }
  }
  VMX_ASSERT(!rows.empty() && rows.back()->needs == 0);
  for (const Microkernel* row : rows) VMX_ASSERT(row->tile == rows[0]->tile && row->depthGroup == rows[0]->depthGroup);
  return rows;
}

}  // namespace vmx::compiler
