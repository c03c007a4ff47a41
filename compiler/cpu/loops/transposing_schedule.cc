// Vectors are computed along the loop that the loads follow, a square of them is transposed in registers, and its rows
// are stored along the innermost loop. A very short innermost loop is interleaved instead.

#include <algorithm>
#include <bit>
#include <numeric>

#include "compiler/codegen/conversions.h"
#include "compiler/cpu/lane_pattern.h"
#include "compiler/cpu/loops/nest_forms.h"
#include "compiler/cpu/transpose.h"
#include "compiler/cpu/tuning.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kLongestInterleaved = 4;

int innerOf(const NestSpec& nest) { return static_cast<int>(nest.loops.size()) - 1; }

int64_t sideOf(const TransposingNest& form) {
  return form.interleaves ? tuning::kElementsInItem / kLongestInterleaved : tuning::kTransposedSide;
}

/// Whether some load takes short steps along the loop.
bool contiguousOrNear(Expr root, int loop) {
  bool found = false;
  forEachNode(root, [&](Expr node) {
    const std::optional<Linear> offset = node->kind == ExprKind::Load ? linearIn(node->dims[0], loop) : std::nullopt;
    found = found || (offset && offset->stride != 0 && offset->stride.isConstant() &&
                      std::abs(offset->stride.constant()) <= tuning::kLongestShuffledStride);
  });
  return found;
}

class TransposingSchedule {
 public:
  TransposingSchedule(Evaluator& e, const NestSpec& nest, const TransposingNest& form)
      : e_(e),
        code_(e.code()),
        store_(nest.store),
        lanes_(e.processor().lanes / (bytesOf(nest.store.value->dtype) == 8 ? 2 : 1)),
        loops_(nest.loops),
        form_(form),
        across_(form.across) {}

  void emitItem(std::span<const Val> item) {
    auto spanOf = [&](int loop) {
      const Val begin = item[loop] * sideOf(form_);
      return Evaluator::Span{loop, loops_[loop], begin, min(begin + sideOf(form_), e_(loops_[loop])), lanes_};
    };
    const Evaluator::Span rows = spanOf(across_);
    const Evaluator::Span columns = spanOf(static_cast<int>(loops_.size()) - 1);
    e_.forLanes(rows, {}, [&](Val row) {
      const Val count = min(rows.end - row, lanes_);
      if (form_.interleaves) return interleave(row, count, columns);
      code_.loop(columns.begin, columns.end, lanes_, [&](Val column) { transposeSquare(row, count, columns, column); });
    });
  }

 private:
  Val vectorAt(int position, Val column) {
    Val vector;
    e_.at(position, column, [&] { vector = splat(encode(e_(store_.value), store_.value->dtype), lanes_); });
    return vector;
  }

  /// Stores `vector` from the element at `row` and `column` on.
  void storeAt(Val row, int position, Val column, Val vector, Val count) {
    e_.atLanes({.position = across_, .extent = loops_[across_], .lanes = 1}, row, {}, [&] {
      e_.at(position, column, [&] {
        const Val place = advance(e_.buffer(store_.buffer), e_(store_.offset), vector.kind());
        code_.when(
            count >= vector.lanes(), [&] { store(place, vector); },
            [&] { store(place, vector, e_.lanesBefore(code_.integer(0), count, vector.lanes())); });
      });
    });
  }

  void transposeSquare(Val row, Val rows, const Evaluator::Span& columns, Val column) {
    const Kind kind = memoryKindOf(store_.value->dtype);
    const Val square = code_.stack(lanes_ * lanes_ * bytesOf(kind));
    auto line = [&](Val number) { return advance(square, number * code_.integer(lanes_), kind); };
    const Val count = min(columns.end - column, lanes_);
    code_.loop(count, [&](Val k) { store(line(k), vectorAt(columns.position, column + k)); });
    std::vector<Val> vectors;
    for (int k = 0; k < lanes_; ++k) vectors.push_back(load(line(k), kind, lanes_));
    transposeVectors(vectors);
    for (int k = 0; k < lanes_; ++k) store(line(k), vectors[k]);
    code_.loop(rows, [&](Val k) { storeAt(row + k, columns.position, column, load(line(k), kind, lanes_), count); });
  }

  void interleave(Val row, Val rows, const Evaluator::Span& columns) {
    const int count = static_cast<int>(columns.extent.constant());
    std::vector<Val> vectors;
    for (int k = 0; k < count; ++k) vectors.push_back(vectorAt(columns.position, k));
    vectors.resize(kLongestInterleaved, vectors.back());
    std::vector<int> both(2 * lanes_);
    std::iota(both.begin(), both.end(), 0);
    const Val low = pickLanes(vectors[0], vectors[1], both);
    const Val high = pickLanes(vectors[2], vectors[3], both);
    for (int part = 0; part < count; ++part) {
      std::vector<int> picks;
      for (int k = part * lanes_; k < (part + 1) * lanes_; ++k) picks.push_back(k % count * lanes_ + k / count);
      storeAt(row, columns.position, part * lanes_, pickLanes(low, high, picks), rows * count - part * lanes_);
    }
  }

  Evaluator& e_;
  Code& code_;
  const Store& store_;
  int lanes_;
  Shape loops_;
  TransposingNest form_;
  int across_;
};

}  // namespace

std::optional<TransposingNest> asTransposingNest(const NestSpec& nest) {
  const int inner = innerOf(nest);
  const Expr value = nest.store.value;
  if (inner < 1) return std::nullopt;
  bool reduces = false;
  forEachNode(value, [&](Expr node) { reduces = reduces || node->kind == ExprKind::Reduce; });
  const std::optional<Linear> place = linearIn(nest.store.offset, inner);
  if (reduces || !place || place->stride != 1) return std::nullopt;

  auto gathers = [&](int loop) { return gathersAlong(value, loop, nest.loops[loop]); };
  auto interleaves = [&](int loop) {
    const std::optional<Linear> step = linearIn(nest.store.offset, loop);
    return nest.loops[inner].isConstant() && provablyAtMost(nest.loops[inner], kLongestInterleaved) && step &&
           step->stride == nest.loops[inner] && step->stride != 0;
  };
  if (interleaves(inner - 1) && !provablyAtMost(nest.loops[inner - 1], kLongestInterleaved) &&
      gathers(inner - 1) == 0) {
    return TransposingNest{inner - 1, true};
  }
  const int gathersInOrder = gathers(inner);
  for (int loop = inner - 1; loop >= 0 && gathersInOrder > 0; --loop) {
    // A square that is mostly empty costs more than the gathers.
    if (!value->uses(loop) || provablyAtMost(nest.loops[loop], kLongestInterleaved)) continue;
    if (gathers(loop) < gathersInOrder && contiguousOrNear(value, loop))
      return TransposingNest{loop, interleaves(loop)};
  }
  return std::nullopt;
}

Shape itemsOf(const NestSpec& nest, const TransposingNest& form) {
  Shape items = nest.loops;
  for (const int loop : {form.across, innerOf(nest)}) items[loop] = ceilDiv(items[loop], sideOf(form));
  return items;
}

void emitNest(Evaluator& e, const NestSpec& nest, const TransposingNest& form) {
  e.forItems(itemsOf(nest, form), [&](std::span<const Val> item) {
    e.at(0, item, [&] { TransposingSchedule(e, nest, form).emitItem(item); });
  });
}

}  // namespace vmx::compiler
