// Reductions, softmax and norms. The loops that the reductions use are the rows, and a team of threads takes each: it
// does the reductions in turn, combining by shuffles, and then shares out the other loops. A short row of static length
// is unrolled without branches, so that its passes share their loads and it stays in registers. Where rows are too few
// to fill the card, several blocks take a part of each, and a later kernel combines the parts in order. Each
// reduction then has a kernel of its own.

#include <algorithm>
#include <bit>

#include "compiler/codegen/elements.h"
#include "compiler/codegen/long_sum.h"
#include "compiler/cuda/nests.h"
#include "compiler/cuda/rewriting.h"
#include "compiler/cuda/team.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler::cuda {
namespace {

constexpr int kMostUnrolledSteps = 8;
constexpr int64_t kLongestForThread = 8;
constexpr int64_t kLongestForWarp = 1024;
constexpr int64_t kLongestColumnForThread = 64;
constexpr int64_t kElementsPerMemberOfPart = 32;

Dim threadsToFill(const StageContext& context) { return context.processors() * 512; }

/// A nest whose reductions each have one axis.
struct Rows {
  NestSpec nest;
  std::vector<Expr> reductions;
  /// The nest's loops, with 1 for those of the other sort.
  Shape rows;
  Shape columns;
  Dim length;
  /// In a step of a reduction.
  int64_t terms = 1;

  Dim count() const { return elementCount(rows); }
  bool hasColumns() const { return elementCount(columns) != 1; }
};

Expr withOneAxis(Expr reduction, const StageContext& context) {
  if (reduction->dims.size() == 1) return reduction;
  const Dim length = elementCount(reduction->dims);
  const Index old = unflatten(context.scope.index(position::kReduction, length), reduction->dims);
  Expr body = reduction->operands[0];
  for (size_t k = 0; k < old.size(); ++k) {
    body = withIndex(body, position::kReduction + static_cast<int>(k), old[k], context.pool);
  }
  return context.pool.reduce(reduction->op, {length}, body);
}

Rows rowsOf(NestSpec nest, const StageContext& context) {
  nest.store.value = context.pool.rewrite(
      nest.store.value, [&](Expr node) { return node->kind == ExprKind::Reduce ? withOneAxis(node, context) : node; });
  Rows rows = {nest, unguardedNodes(nest.store.value, ExprKind::Reduce), nest.loops, nest.loops};
  for (size_t loop = 0; loop < nest.loops.size(); ++loop) {
    const bool isRow = std::ranges::any_of(rows.reductions, [&](Expr x) { return x->uses(static_cast<int>(loop)); });
    (isRow ? rows.columns : rows.rows)[loop] = 1;
  }
  rows.length = rows.reductions[0]->dims[0];
  return rows;
}

/// Whether memory is read best across rows, not along them.
bool lieSideBySide(const Rows& rows) {
  int last = static_cast<int>(rows.rows.size()) - 1;
  while (last >= 0 && rows.rows[last] == 1) --last;
  if (last < 0) return false;
  Expr first = rows.reductions[0];
  if (contiguousLoads(first, last) > contiguousLoads(first, position::kReduction)) return true;
  if (provablyLess(rows.rows[last], kLongestForThread)) return false;
  // What all rows share, such as a window's weights, is read well either way.
  int across = 0;
  int along = 0;
  forEachNode(first, [&](Expr node) {
    if (node->kind != ExprKind::Load || !node->uses(last) || !node->uses(position::kReduction)) return;
    across += contiguousLoads(node, last);
    along += contiguousLoads(node, position::kReduction);
  });
  return across >= along && (across > 0 || (isWindow(rows.nest) && !rows.hasColumns()));
}

class RowSchedule {
 public:
  /// Each row is shared by `parts` blocks.
  RowSchedule(Evaluator& e, const Rows& rows, const Teams& teams, Dim parts)
      : e_(e), code_(e.code()), rows_(rows), teams_(teams), team_(e, teams), parts_(parts) {
    const std::vector<Val> block = e.pointOf(e.block(), {ceilDiv(rows.count(), teams.count()), parts});
    part_ = block[1];
    // A team beyond the last row does that one again but stores nothing, so that all reach the shuffles.
    const Val wanted = block[0] * teams.count() + team_.number();
    isRow_ = wanted < e(rows.count());
    row_ = min(wanted, e(rows.count()) - 1);
    point_ = e.pointOf(row_, rows.rows);
  }

  void emit() {
    e_.at(0, point_, [&] { withLanes([&](int lanes, bool unrolls) { emitRow(lanes, unrolls); }); });
  }

  /// Combines the `count` parts of the first reductions that earlier kernels have left in the scratch. Then it does its
  /// part of the next reduction, or after the last, of the columns.
  void emitPass(size_t done, Dim count) {
    e_.at(0, point_, [&] {
      for (size_t k = 0; k < done; ++k) e_.define(rows_.reductions[k], joined(k, count));
      withLanes([&](int lanes, bool) {
        done == rows_.reductions.size() ? emitColumns(lanes, false)
                                        : storePart(done, reduce(rows_.reductions[done], lanes, false));
      });
    });
  }

 private:
  void withLanes(const std::function<void(int lanes, bool unrolls)>& body) {
    const int lanes =
        teams_.areInterleaved ? 1 : lanesDividing(rows_.length, lanesAlong(rows_.reductions[0], position::kReduction));
    if (lanes == 1) return body(1, rows_.terms == 1);
    e_.ifAligned([&] { body(lanes, true); }, [&] { body(1, false); });
  }

  Val partAt(size_t number, Val part, Dim count) {
    return advance(e_.scratch(), (row_ + e_(rows_.count()) * number) * e_(count) + part, Kind::I64);
  }

  void storePart(size_t number, Val value) {
    const Val part = encode(value, rows_.reductions[number]->dtype);
    e_.when(isRow_ & equal(team_.member(), 0), [&] { store(partAt(number, part_, parts_), part); });
  }

  Val joined(size_t number, Dim count) {
    Expr reduction = rows_.reductions[number];
    const Variable total(neutralElement(code_, reduction->op, reduction->dtype));
    code_.loop(team_.member(), e_(count), teams_.members, [&](Val part) {
      const Val value = decode(load(partAt(number, part, count), memoryKindOf(reduction->dtype)), reduction->dtype);
      total.set(combined(reduction->op, reduction->dtype, total.get(), value));
    });
    return team_.total(total.get(), reduction->op, reduction->dtype);
  }

  void emitRow(int lanes, bool unrolls) {
    for (Expr reduction : rows_.reductions) e_.define(reduction, reduce(reduction, lanes, unrolls));
    if (parts_ == 1) return emitColumns(lanes, unrolls);
    code_.when(
        equal(e_(parts_), 1), [&] { e_.inBlock([&] { emitColumns(lanes, unrolls); }); },
        [&] { storePart(0, e_(rows_.reductions[0])); });
  }

  /// Shares out `count` steps. An unrolled step may be one too many; it then repeats the last, and is not `isReal`.
  void forSteps(Dim count, bool unrolls, const std::function<void(Val step, Val isReal)>& body) {
    const int members = teams_.members;
    const Val yes = code_.integer(1, Kind::Bool);
    if (!unrolls || parts_ != 1 || !count.isConstant() || count.constant() > members * kMostUnrolledSteps) {
      return code_.loop(part_ * members + team_.member(), e_(count), e_(parts_) * members,
                        [&](Val step) { body(step, yes); });
    }
    for (int64_t first = 0; first < count.constant(); first += members) {
      const Val step = team_.member() + first;
      if (first + members <= count.constant()) {
        body(step, yes);
      } else {
        body(min(step, count.constant() - 1), step < count.constant());
      }
    }
  }

  Val reduce(Expr reduction, int lanes, bool unrolls) {
    const Dim length = reduction->dims[0];
    auto combine = [&](Val a, Val b) { return combined(reduction->op, reduction->dtype, a, b); };
    const Val neutral = splat(neutralElement(code_, reduction->op, reduction->dtype), lanes);
    const Variable total(neutral);
    std::optional<LongSum> sum;
    if (reduction->op == ScalarOp::Add && isFloat(reduction->dtype) &&
        !provablyAtMost(length, kTermsInBlock * teams_.members * lanes)) {
      sum.emplace(neutral);
    }
    if (lanes > 1) e_.requireMultiple(length, lanes);
    forSteps(floorDiv(length, lanes), unrolls, [&](Val step, Val isReal) {
      e_.atLanes({.position = position::kReduction, .extent = length, .lanes = lanes}, step * lanes, {}, [&] {
        const Val element = select(isReal, splat(e_(reduction->operands[0]), lanes), neutral);
        sum ? sum->add(element) : total.set(combine(total.get(), element));
      });
    });
    return team_.total(foldLanes(sum ? sum->get() : total.get(), combine), reduction->op, reduction->dtype);
  }

  void emitColumns(int lanes, bool unrolls) {
    const Store& result = rows_.nest.store;
    if (!rows_.hasColumns()) return e_.when(isRow_ & equal(team_.member(), 0), [&] { e_.store(result); });
    IndexSet changing = indexBit(position::kGathered) - indexBit(position::kReduction);
    std::vector<int> loops;
    Shape extents;
    for (int loop = 0; loop < std::ssize(rows_.columns); ++loop) {
      if (rows_.columns[loop] == 1) continue;
      changing |= indexBit(loop);
      loops.push_back(loop);
      extents.push_back(rows_.columns[loop]);
    }
    e_.hoist(result.value, changing);
    const Evaluator::Span span = {
        .position = loops.back(), .extent = extents.back(), .lanes = lanesDividing(extents.back(), lanes)};
    if (span.lanes > 1) e_.requireMultiple(span.extent, span.lanes);
    extents.back() = floorDiv(span.extent, span.lanes);
    forSteps(elementCount(extents), unrolls, [&](Val step, Val isReal) {
      const std::vector<Val> column = e_.pointOf(step, extents);
      const std::function<void(size_t)> bindFrom = [&](size_t k) {
        if (k + 1 < loops.size()) return e_.at(loops[k], column[k], [&] { bindFrom(k + 1); });
        e_.atLanes(span, column[k] * span.lanes, {}, [&] { e_.store(result); });
      };
      e_.when(isRow_ & isReal, [&] { bindFrom(0); });
    });
  }

  Evaluator& e_;
  Code& code_;
  const Rows& rows_;
  Teams teams_;
  Team team_;
  Dim parts_;
  Val part_;
  Val row_;
  Val isRow_;
  std::vector<Val> point_;
};

Stage teamStage(std::string name, const Rows& rows, const Teams& teams, Dim parts = 1) {
  LaunchPlan plan = costOf(rows.nest.store.value, rows.nest.loops);
  plan.items = ceilDiv(rows.count(), teams.count()) * parts * min(elementCount(rows.columns), 1);
  plan.scratchBytes = select(isLess(1, parts), rows.count() * parts * (rows.reductions.size() * sizeof(int64_t)), 0);
  auto emit = [=](Evaluator& e) { RowSchedule(e, rows, teams, parts).emit(); };
  return {std::move(name),
          plan,
          CudaCode{.threads = teams.threads, .sharedBytes = teams.sharedBytes(), .emit = emit},
          {parts}};
}

Stage passStage(const Rows& rows, const Teams& teams, size_t done, Dim parts) {
  const bool onlyJoins = done == rows.reductions.size() && !rows.hasColumns();
  const Teams own = onlyJoins ? Teams{.threads = 128, .members = kWarp} : teams;
  const Dim blocks = onlyJoins ? 1 : parts;
  Stage stage = teamStage(done == rows.reductions.size() ? "join" : fmt::format("pass{}", done), rows, own, blocks);
  if (done != 0) stage.plan.flops = stage.plan.bytes = 0;
  std::get<CudaCode>(stage.code).emit = [=](Evaluator& e) { RowSchedule(e, rows, own, blocks).emitPass(done, parts); };
  stage.sizes = {parts};
  return stage;
}

/// For long rows, which are parted if that is needed to fill the card.
std::vector<Stage> blockStages(const Rows& rows, const Teams& teams, const StageContext& context) {
  const Dim blocks = max(ceilDiv(rows.count(), teams.count()), 1);
  const Dim enough = floorDiv(floorDiv(2 * threadsToFill(context), teams.threads), blocks);
  auto partsOf = [&](int64_t elementsPerMember) {
    return max(min(floorDiv(rows.length * rows.terms, teams.members * elementsPerMember), enough), 1);
  };
  if (rows.reductions.size() == 1 && !rows.hasColumns()) {
    const Dim parts = partsOf(kElementsPerMemberOfPart);
    return {teamStage("block", rows, teams, parts), onlyIf(isLess(1, parts), passStage(rows, teams, 1, parts))};
  }
  // Fewer would not repay the launches.
  constexpr int64_t kFewestParts = 8;
  const Dim parts = partsOf(kMostUnrolledSteps);
  std::vector<Stage> passes;
  for (size_t done = 0; done <= rows.reductions.size(); ++done) passes.push_back(passStage(rows, teams, done, parts));
  return eitherOf(isLess(parts, kFewestParts), {teamStage("block", rows, teams)}, passes);
}

/// The least power of two, up to `most`, that is at least `wanted` at any size.
int enoughFor(Dim wanted, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(intervalOf(wanted).max, 1, most))));
}

}  // namespace

bool isWindow(const NestSpec& nest) {
  const std::vector<Expr> reductions = unguardedNodes(nest.store.value, ExprKind::Reduce);
  return reductions.size() == 1 && isStatic(reductions[0]->dims) &&
         provablyAtMost(elementCount(reductions[0]->dims), kLongestColumnForThread);
}

std::vector<Stage> sideBySideStages(const NestSpec& nest, int64_t terms, const StageContext& context) {
  Rows rows = rowsOf(nest, context);
  rows.terms = terms;
  const int across = enoughFor(rows.count(), kWarp);
  const int members =
      std::max(enoughFor(ceilDiv(rows.length, terms == 1 ? kLongestForThread : 1), 512 / across), kWarp / across);
  std::vector<Stage> blocks = blockStages(rows, {across * members, members, true}, context);
  if (rows.hasColumns() || terms != 1) return blocks;
  const Dim isShort =
      either(isAtMost(rows.length, kLongestColumnForThread), isAtMost(threadsToFill(context), rows.count()));
  return eitherOf(isShort, {pointwiseStage(nest)}, blocks);
}

std::vector<Stage> reductionStages(const NestSpec& nest, const StageContext& context) {
  if (elementCount(unguardedNodes(nest.store.value, ExprKind::Reduce)[0]->dims) == 0) return {pointwiseStage(nest)};
  const Rows rows = rowsOf(nest, context);
  const Dim length = rows.length;
  if (provablyAtMost(length, kLongestForThread)) {
    return {rows.hasColumns() && provablyAtMost(elementCount(rows.columns), kLongestForThread)
                ? teamStage("thread", rows, {.threads = 128, .members = 1, .areInterleaved = true})
                : pointwiseStage(nest)};
  }
  if (lieSideBySide(rows)) return sideBySideStages(nest, 1, context);
  constexpr int kElementsPerMember = 4;
  const Teams inWarp = {.threads = 128, .members = enoughFor(ceilDiv(length, kElementsPerMember), kWarp)};
  const int threads = provablyAtMost(length, kLongestForWarp * kMostUnrolledSteps) ? 256 : 512;
  const std::vector<Stage> teams = eitherOf(isAtMost(length, kLongestForWarp), {teamStage("warp", rows, inWarp)},
                                            blockStages(rows, {threads, threads}, context));
  return rows.hasColumns() ? teams : eitherOf(isAtMost(length, kLongestForThread), {pointwiseStage(nest)}, teams);
}

}  // namespace vmx::compiler::cuda
