#include "compiler/kernel/loop_shaping.h"

#include "compiler/shape/division.h"

namespace vmx::compiler {
namespace {

class LoopShaper {
 public:
  LoopShaper(NestSpec nest, ShapeScope& scope, ExprPool& pool) : nest_(std::move(nest)), scope_(scope), pool_(pool) {}

  NestSpec run() {
    if (elementCount(nest_.loops) == 0) return nest_;
    for (int loop = rank() - 1; loop >= 0; --loop) {
      if (nest_.loops[loop] == 1) nest_ = replaceLoops(loop, 1, {});
    }
    while (rank() > 0 && rank() < kMaxRank && split(rank() - 1)) {
    }
    // So the features of a convolution's group get a loop of their own, along which a window can share its loads.
    if (rank() > 1 && rank() < kMaxRank && reducesAlong(rank() - 1)) split(rank() - 2);
    for (int loop = rank() - 2; loop >= 0; --loop) {
      const NestSpec merged = replaceLoops(loop, 2, {nest_.loops[loop] * nest_.loops[loop + 1]});
      if (divisionsIn(merged, loop).empty()) nest_ = merged;
    }
    return nest_;
  }

 private:
  int rank() const { return static_cast<int>(nest_.loops.size()); }

  /// Puts loops of `extents` in the place of `count` loops that make as many steps together.
  NestSpec replaceLoops(int first, int count, const Shape& extents) const {
    NestSpec result = nest_;
    result.loops = join(join(slice(nest_.loops, 0, first), extents), slice(nest_.loops, first + count));
    const Index at = scope_.indices(result.loops);
    const int end = first + static_cast<int>(extents.size());
    const Index old = unflatten(flatten(slice(at, first, end), extents), slice(nest_.loops, first, first + count));
    const Index all = join(join(slice(at, 0, first), old), slice(at, end));
    auto change = [&](Dim dim) { return substituteIndices(dim, all); };
    result.store.offset = change(nest_.store.offset);
    result.store.value = pool_.mapDims(nest_.store.value, change);
    return result;
  }

  static std::vector<Dim> divisionsIn(const NestSpec& nest, int position) {
    std::vector<Dim> divisions;
    auto search = [&](Dim dim) { divisions = join(divisions, divisionsOf(dim, indexBit(position))); };
    search(nest.store.offset);
    forEachNode(nest.store.value, [&](Expr node) {
      for (const Dim dim : node->dims) search(dim);
    });
    return divisions;
  }

  bool reducesAlong(int loop) const {
    bool reduces = false;
    forEachNode(nest_.store.value,
                [&](Expr node) { reduces = reduces || (node->kind == ExprKind::Reduce && node->uses(loop)); });
    return reduces;
  }

  bool split(int loop) {
    const bool needsWholeVectors = loop == rank() - 1 && reducesAlong(loop);
    for (const Dim division : divisionsIn(nest_, loop)) {
      const Dim divisor = division.operands()[1];
      if (division.operands()[0].kind() != DimKind::Index || divisor.indices() != 0) continue;
      // The lanes can follow such a division by shuffles.
      if (needsWholeVectors && (divisor == 2 || divisor == 4 || divisor == 8)) continue;
      const std::optional<Dim> outer = exactQuotient(nest_.loops[loop], divisor);
      if (!outer || *outer == 1) continue;
      nest_ = replaceLoops(loop, 1, {*outer, divisor});
      return true;
    }
    return false;
  }

  NestSpec nest_;
  ShapeScope& scope_;
  ExprPool& pool_;
};

}  // namespace

NestSpec shapeLoops(NestSpec nest, ShapeScope& scope, ExprPool& pool) {
  return LoopShaper(std::move(nest), scope, pool).run();
}

}  // namespace vmx::compiler
