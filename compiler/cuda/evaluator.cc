#include "compiler/cuda/evaluator.h"

#include <algorithm>
#include <cstddef>

#include "compiler/codegen/conversions.h"
#include "format/cuda_abi.h"

namespace vmx::compiler::cuda {

Evaluator::Evaluator(Code& code, const Kernel& kernel, std::span<const Val> parameters)
    : ExprEvaluator(code, *kernel.scope, 1),
      threads_(std::get<CudaCode>(kernel.stage.code).threads),
      thread_(threadNumber(code, threads_)),
      block_(blockNumber(code)),
      control_(parameters[parameters.size() - 2]),
      site_(parameters.back()),
      mayBeStacked_(std::holds_alternative<NestSpec>(kernel.spec)),
      isSound_(equal(load(control_, Kind::I64), 0)) {
  static_assert(offsetof(CudaFault, id) == 0);
  size_t next = 0;
  bindArguments(kernel, parameters[parameters.size() - kCudaTrailingParameters],
                [&](Kind) { return parameters[next++]; });
}

std::vector<Val> Evaluator::pointOf(Val offset, const Shape& extents) {
  std::vector<Val> point(extents.size(), offset);
  for (size_t axis = extents.size(); axis-- > 1;) {
    const Val extent = (*this)(max(extents[axis], 1));
    point[axis - 1] = divideUnsigned(point[axis], extent);
    point[axis] = point[axis] - point[axis - 1] * extent;
  }
  return point;
}

void Evaluator::forPoint(const Shape& extents, const Body& body) {
  when(threadInGrid() < (*this)(elementCount(extents)), [&] { at(0, pointOf(threadInGrid(), extents), body); });
}

void Evaluator::ifAligned(const Body& fast, const Body& slow) {
  // What `fast` requires is known only once it is written, and is then worked out at the kernel's entry.
  std::optional<Variable> outer = isAligned_;
  code().atEntry([&] { isAligned_.emplace(code().integer(1, Kind::Bool)); });
  code().when(
      isAligned_->get(), [&] { inBlock(fast); },
      [&] {
        isAligned_.reset();
        inBlock(slow);
      });
  isAligned_ = outer;
}

void Evaluator::require(const std::function<Val()>& condition) {
  VMX_ASSERT(isAligned_.has_value());
  code().atEntry([&] {
    const Val holds = condition();
    isAligned_->set(isAligned_->get() & holds);
  });
}

void Evaluator::requireMultiple(Dim size, int count) {
  if (floorMod(size, count) != 0) require([&] { return equal((*this)(size) & (count - 1), 0); });
}

bool Evaluator::requireAligned(Val buffer, Dim offset, Kind kind, int count, Dim isReached) {
  // The offset is a sum of products of loop variables, each with a stride.
  std::vector<std::pair<Dim, Dim>> strides;
  for (const Term& term : termsOf(offset)) {
    Term varying = {1, {}};
    Term fixed = {term.coefficient, {}};
    for (const DimNode* factor : term.factors) (factor->indices == 0 ? fixed : varying).factors.push_back(factor);
    const Dim product = sumOf({varying});
    auto known = std::ranges::find(strides, product, &std::pair<Dim, Dim>::first);
    if (known == strides.end()) known = strides.emplace(known, product, 0);
    known->second = known->second + sumOf({fixed});
  }
  for (const auto& [product, stride] : strides) {
    if (const Dim rest = floorMod(stride, count); rest.isConstant() && rest != 0) return false;
  }
  for (const auto& [product, stride] : strides) requireMultiple(stride * isReached, count);
  if (mayBeStacked_ && buffer.raw() == this->buffer(0).raw()) {
    require([&] { return equal(globalAddress(buffer) & (count * bytesOf(kind) - 1), 0); });
  }
  return true;
}

int Evaluator::lanesPerAccess(const Run& run, Kind kind) {
  if (!isAligned_) return 1;
  const Lanes along = lanes();
  const Dim vector = scope().index(position::kTemporary, ceilDiv(along.extent, along.count));
  const Dim first = substituteIndex(run.offset, along.position, vector * along.count);
  int count = std::min(along.count, kVectorBytes / bytesOf(kind));
  while (count > 1 && !requireAligned(run.base, first, kind, count, run.isReached)) count /= 2;
  return count;
}

Val Evaluator::loadRun(const Run& run, Kind kind) {
  if (mask().exists()) return ExprEvaluator::loadRun(run, kind);
  const int step = lanesPerAccess(run, kind);
  std::vector<Val> elements;
  for (int lane = 0; lane < lanes().count; lane += step) {
    const Val part = loadVector(advance(run.first, lane, kind), kind, step);
    for (int k = 0; k < step; ++k) elements.push_back(laneOf(part, k));
  }
  return vectorOf(elements);
}

void Evaluator::storeRun(const Run& run, Val value) {
  if (mask().exists()) return ExprEvaluator::storeRun(run, value);
  const int step = lanesPerAccess(run, value.kind());
  for (int lane = 0; lane < lanes().count; lane += step) {
    std::vector<Val> part;
    for (int k = 0; k < step; ++k) part.push_back(laneOf(value, lane + k));
    storeVector(advance(run.first, lane, value.kind()), vectorOf(part));
  }
}

Val Evaluator::computeAssert(Expr expr) {
  const Val failing = failingLanes(expr);
  code().when(~equal(failing, 0), [&] {
    const Val isFirst = equal(compareAndSwap(control_, 0, (site_ << 32) | expr->slot), 0);
    code().when(isFirst, [&] { storeShown(expr, failing, advance(control_, offsetof(CudaFault, values), Kind::I8)); });
    isSound_.set(0);
  });
  return (*this)(expr->operands[0]);
}

Val Evaluator::computeLoad(Expr expr) {
  if (expr->operands.empty()) return ExprEvaluator::computeLoad(expr);
  const Kind kind = memoryKindOf(expr->dtype);
  std::vector<Val> positions;
  Dim offset = expr->dims[0];
  for (size_t k = 0; k < expr->operands.size(); ++k) {
    positions.push_back((*this)(expr->operands[k]));
    offset = offset + scope().index(position::kGathered + static_cast<int>(k), kMaxElements) * expr->dims[k + 1];
  }
  const bool movesRows = std::ranges::all_of(positions, [](Val position) { return position.lanes() == 1; });
  const Variable element(splat(code().integer(0, kind), varies(expr->indices) ? lanes().count : 1));
  code().when(isSound(), [&] {
    if (!movesRows) return inBlock([&] { element.set(ExprEvaluator::computeLoad(expr)); });
    at(position::kGathered, positions, [&] { element.set(loadAt(buffer(expr->slot), kind, offset)); });
  });
  return element.get();
}

}  // namespace vmx::compiler::cuda
