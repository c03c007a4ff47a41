// The updates of each place meet in an int64 of the scratch, by atomics whose order does not matter. One of their
// threads then takes that total away and combines it into the result.
//
// Floats are added in fixed point. A first pass finds the largest update of each place, which sets the scale: with a
// million updates, the unit is about 2^-41 of that one.

#include <limits>

#include "compiler/codegen/conversions.h"
#include "compiler/cuda/scatter.h"

namespace vmx::compiler::cuda {
namespace {

constexpr int64_t kLeastTotal = std::numeric_limits<int64_t>::min();
constexpr int64_t kGreatestTotal = std::numeric_limits<int64_t>::max();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kInfinityBits = 0x7F800000;

/// Writes what one thread does for its update.
class Totals {
 public:
  Totals(Evaluator& e, const ScatterSpec& scatter, Dim place)
      : e_(e),
        scatter_(scatter),
        update_(scatter.store.value->operands[1]),
        combine_(scatter.store.value->op),
        total_(advance(e.scratch(), e(place) * wordsOfPlace(scatter), Kind::I64)),
        peak_(advance(total_, 1, Kind::I64)) {}

  static bool addsFloats(const ScatterSpec& scatter) {
    return scatter.store.value->op == ScalarOp::Add && isFloat(scatter.store.value->dtype);
  }
  static int wordsOfPlace(const ScatterSpec& scatter) { return addsFloats(scatter) ? 2 : 1; }

  void clear() const {
    atomicExchange(total_, empty());
    if (addsFloats(scatter_)) atomicExchange(peak_, e_.code().integer(0));
  }

  /// As bits, a NaN is the largest.
  void raisePeak() const { atomicMax(peak_, convert(bitcast(e_(update_), Kind::I32) & 0x7FFFFFFF, Kind::I64)); }

  void add() const {
    const Val update = e_(update_);
    if (combine_ != ScalarOp::Add) {
      atomicMax(total_, keyOf(update));
    } else if (!addsFloats(scatter_)) {
      atomicAdd(total_, convert(update, Kind::I64));
    } else {
      // Beside an infinity, the two halves of the total count those of each sign. A NaN counts as both.
      const Val counts = convert(~(update < kInfinity), Kind::I64) + (convert(~(update > -kInfinity), Kind::I64) << 32);
      const Val peak = load(peak_, Kind::I64);
      atomicAdd(total_, select(peak < kInfinityBits,
                               convert(roundToEven(convert(update, Kind::F64) * scaleFor(peak)), Kind::I64), counts));
    }
  }

  void apply() const {
    const Val total = atomicExchange(total_, empty());
    e_.when(~equal(total, empty()), [&] {
      e_.define(update_, combine_ != ScalarOp::Add ? valueOfKey(total)
                         : addsFloats(scatter_)    ? sumOf(total)
                                                   : integerOf(total));
      e_.store(scatter_.store);
    });
  }

 private:
  Val empty() const { return e_.code().integer(combine_ == ScalarOp::Add ? 0 : kLeastTotal); }
  Val integerOf(Val bits) const { return fitTo(convert(bits, registerKindOf(update_->dtype)), update_->dtype); }

  /// A float64 power of two, by which no sum of the line's updates passes 2^62.
  Val scaleFor(Val peak) const {
    const Val bitsOfUpdate = countLeadingZeros(e_(scatter_.loops[scatter_.axis])) - 2;
    return bitcast((bitsOfUpdate - ((peak >> 23) - 126) + 1023) << 52, Kind::F64);
  }

  Val sumOf(Val total) const {
    const Val peak = load(peak_, Kind::I64);
    const Val zero = e_.code().real(0);
    const Val infinite =
        select(equal(total & 0xFFFFFFFF, 0), zero, kInfinity) - select(equal(total >> 32, 0), zero, kInfinity);
    return select(peak < kInfinityBits, convert(convert(total, Kind::F64) / scaleFor(peak), Kind::F32), infinite);
  }

  // The update that wins has the greatest key.

  /// It is its own inverse.
  Val ordered(Val bits) const {
    if (isFloat(update_->dtype)) return bits ^ ((bits >> 63) & kGreatestTotal);
    return isSigned(update_->dtype) ? bits : bits ^ kLeastTotal;
  }

  Val keyOf(Val update) const {
    const bool isReal = isFloat(update_->dtype);
    Val key = ordered(isReal ? bitcast(convert(update, Kind::F64), Kind::I64)
                             : convert(update, Kind::I64, !isSigned(update_->dtype)));
    if (combine_ == ScalarOp::Min) key = ~key;
    return isReal ? select(isNan(update), kGreatestTotal, key) : key;
  }

  Val valueOfKey(Val key) const {
    const Val bits = ordered(combine_ == ScalarOp::Min ? ~key : key);
    return isFloat(update_->dtype) ? convert(bitcast(bits, Kind::F64), registerKindOf(update_->dtype))
                                   : integerOf(bits);
  }

  Evaluator& e_;
  const ScatterSpec& scatter_;
  Expr update_;
  ScalarOp combine_;
  Val total_;
  Val peak_;
};

}  // namespace

std::vector<Stage> totallingStages(const ScatterSpec& scatter, const StageContext& context) {
  Expr value = scatter.store.value;
  const bool commutes = value->op == ScalarOp::Min || value->op == ScalarOp::Max ||
                        (value->op == ScalarOp::Add && value->dtype != DType::F64);
  if (!commutes || value->dtype == DType::Bool) return {};
  const Shape places = replaced(scatter.loops, scatter.axis, scatter.extent);
  const Dim position = context.scope.index(position::kGathered, scatter.extent);
  const Dim place = flatten(replaced(context.scope.indices(scatter.loops), scatter.axis, position), places);
  LaunchPlan plan = costOf(scatter);
  plan.scratchBytes = elementCount(places) * (Totals::wordsOfPlace(scatter) * sizeof(int64_t));
  auto stage = [&](const char* name, void (Totals::*step)() const) {
    return threadStage(name, scatter.loops, plan, [=](Evaluator& e) {
      e.forPoint(scatter.loops, [&] { atPosition(e, scatter, [&] { (Totals(e, scatter, place).*step)(); }); });
    });
  };
  std::vector<Stage> stages = {stage("clear", &Totals::clear), stage("total", &Totals::add),
                               stage("apply", &Totals::apply)};
  if (Totals::addsFloats(scatter)) stages.insert(stages.begin() + 1, stage("peak", &Totals::raisePeak));
  return stages;
}

}  // namespace vmx::compiler::cuda
