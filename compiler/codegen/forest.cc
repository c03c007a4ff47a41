// A row goes down all trees of a group in step and without a branch, so that their loads overlap and nothing is
// mispredicted (Asadi, Lin and de Vries, "Runtime Optimizations for Tree-Based Machine Learning Models"). All rows pass
// through a group while its nodes are in the cache.

#include "compiler/codegen/forest.h"

#include <bit>

#include "compiler/codegen/elements.h"
#include "compiler/ir/ops.h"

namespace vmx::compiler {
namespace {

constexpr int kFields = op::Forest::kFields;

/// The number of the leaf that a row of keys reaches in each tree of a group.
std::vector<Val> descend(ExprEvaluator& e, const ForestSpec& forest, Val keys, Val roots) {
  const Kind kind = memoryKindOf(forest.keyType);
  const Val nodes = advance(e.buffer(forest.nodesBuffer), e(forest.leaves * kFields), kind);
  std::vector<Variable> places;
  for (int tree = 0; tree < forest.trees[2].constant(); ++tree) {
    places.emplace_back(convert(load(advance(roots, 2 * tree, Kind::I32), Kind::I32), Kind::I64));
  }
  auto isUnderWay = [&] {
    Val signs = places[0].get();
    for (const Variable& place : places) signs = signs & place.get();
    return signs >= 0;
  };
  e.code().loopWhile(isUnderWay, [&] {
    for (const Variable& place : places) {
      const Val node = advance(nodes, place.get(), kind);
      auto field = [&](Val number) { return load(advance(node, number, kind), kind); };
      const Val key = load(advance(keys, convert(field(1), Kind::I64), kind), kind);
      // Both children are loaded while the key is on its way. LLVM would turn a select of them into a branch.
      const Val isAbove = forest.keyType == DType::I32 ? (convert(field(0), Kind::I64) - convert(key, Kind::I64)) >> 63
                                                       : -convert(field(0) < key, Kind::I64, true);
      place.set(convert(field(2), Kind::I64) + (convert(field(3), Kind::I64) & isAbove));
    }
  });
  std::vector<Val> leaves;
  for (const Variable& place : places)
    leaves.push_back((place.get() >> std::countr_zero(unsigned{kFields})) + e(forest.leaves));
  return leaves;
}

void addLeaves(ExprEvaluator& e, const ForestSpec& forest, const std::vector<Val>& leaves, Val totals, int mostLanes) {
  const int64_t width = forest.width.constant();
  auto add = [&](Val column, int lanes) {
    const Val values = advance(e.buffer(forest.valuesBuffer), column, Kind::F64);
    const Val place = advance(totals, column, Kind::F64);
    Val total = load(place, Kind::F64, lanes);
    for (const Val leaf : leaves) {
      total =
          combined(forest.combine, DType::F64, total, load(advance(values, leaf * width, Kind::F64), Kind::F64, lanes));
    }
    store(place, total);
  };
  int64_t done = width / mostLanes * mostLanes;
  if (done > 0) e.code().loop(0, e.code().integer(done), mostLanes, [&](Val column) { add(column, mostLanes); });
  for (int lanes = mostLanes / 2; lanes > 0; lanes /= 2) {
    if (done + lanes <= width) add(e.code().integer(std::exchange(done, done + lanes)), lanes);
  }
}

}  // namespace

void walkForest(ExprEvaluator& e, const ForestSpec& forest, Val part, Val begin, Val end, int lanes) {
  Code& code = e.code();
  code.markInnerLoops();
  const Val width = e(forest.width);
  const Val groups = e(forest.trees[1]);
  const Val totals = advance(e.buffer(0), part * e(forest.rows) * width, Kind::F64);
  code.loop(begin * width, end * width, 1, [&](Val offset) {
    store(advance(totals, offset, Kind::F64), neutralElement(code, forest.combine, DType::F64));
  });
  code.loop(groups, [&](Val group) {
    const Val roots =
        advance(e.buffer(forest.rootsBuffer), (part * groups + group) * e(2 * forest.trees[2]), Kind::I32);
    code.loop(begin, end, 1, [&](Val row) {
      const Val keys = advance(e.buffer(forest.keysBuffer), row * e(forest.columns), memoryKindOf(forest.keyType));
      addLeaves(e, forest, descend(e, forest, keys, roots), advance(totals, row * width, Kind::F64), lanes);
    });
  });
}

}  // namespace vmx::compiler
