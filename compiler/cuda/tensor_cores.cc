#include "compiler/cuda/tensor_cores.h"

#include <fmt/format.h>

namespace vmx::compiler::cuda {
namespace {

std::array<Val, 4> fourResults(const std::string& text, Kind kind, std::span<const Val> operands, Effect effect) {
  const std::vector<Val> all = assembly(operands[0].code(), text, std::vector(4, kind), operands, effect);
  return {all[0], all[1], all[2], all[3]};
}

}  // namespace

Operands operandsFor(Precision precision) {
  return precision == Precision::Tf32 ? Operands::Tf32 : precision == Precision::F16 ? Operands::F16 : Operands::Bf16;
}

int operandBytesOf(Operands operands) { return std::array{4, 2, 2, 1, 1}.at(static_cast<size_t>(operands)); }

const char* typeNameOf(Operands operands) {
  return std::array{"tf32", "f16", "bf16", "u8", "s8"}.at(static_cast<size_t>(operands));
}

std::vector<Val> operandWords(std::span<const Val> values, Operands operands) {
  const size_t step = operands == Operands::Tf32 ? 1 : 2;
  const std::string text =
      step == 1 ? "cvt.rna.tf32.f32 $0, $1;" : fmt::format("cvt.rn.{}x2.f32 $0, $2, $1;", typeNameOf(operands));
  std::vector<Val> words;
  for (size_t k = 0; k < values.size(); k += step) {
    words.push_back(assembly(values[k].code(), text, std::array{Kind::I32}, values.subspan(k, step), Effect::None)[0]);
  }
  return words;
}

Sums multiplyAdd(const LeftFragment& left, const RightFragment& right, const Sums& sums, Operands operands) {
  const bool areBytes = operandBytesOf(operands) == 1;
  const std::string text = fmt::format(
      "mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{3}.{1} {{$0, $1, $2, $3}}, {{$4, $5, $6, $7}}, {{$8, $9}}, "
      "{{$10, $11, $12, $13}};",
      kFragmentBytes / operandBytesOf(operands), areBytes ? "s32" : "f32", typeNameOf(operands),
      typeNameOf(areBytes ? Operands::I8 : operands));
  const std::array all = {left[0], left[1], left[2], left[3], right[0], right[1], sums[0], sums[1], sums[2], sums[3]};
  return fourResults(text, sums[0].kind(), all, Effect::Warp);
}

void multiplyInto(std::span<const Variable> sums, const LeftFragment& left, const RightFragment& right,
                  Operands operands) {
  const Sums results = multiplyAdd(left, right, {sums[0].get(), sums[1].get(), sums[2].get(), sums[3].get()}, operands);
  for (size_t k = 0; k < results.size(); ++k) sums[k].set(results[k]);
}

std::array<Val, 4> loadMatrices(Val pointer, bool transposes) {
  const std::string text =
      fmt::format("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {{$0, $1, $2, $3}}, [$4];", transposes ? ".trans" : "");
  return fourResults(text, Kind::I32, std::array{sharedAddress(pointer)}, Effect::Memory);
}

}  // namespace vmx::compiler::cuda
