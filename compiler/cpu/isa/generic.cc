// The microkernels that need nothing but LLVM's own vectors: one for each dtype that sums are taken in.

#include <array>

#include "compiler/cpu/isa/microkernel.h"
#include "format/error.h"

namespace vmx::compiler {
namespace {

Val multiplyAdd(Val left, Val right, Val sums) { return fma(left, right, sums); }

/// A row of its panel takes four cache lines, and six rows of sums fill 24 registers of that width.
constexpr Microkernel genericRow(std::string_view name, DType dtype, int64_t columns) {
  return {.name = name, .types = {dtype, dtype, dtype}, .tile = {6, columns}, .step = multiplyAdd};
}

constexpr std::array kGenericMicrokernels = {
    genericRow("f32", DType::F32, 64), genericRow("f64", DType::F64, 32), genericRow("i32", DType::I32, 64),
    genericRow("u32", DType::U32, 64), genericRow("i64", DType::I64, 32), genericRow("u64", DType::U64, 32),
};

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
