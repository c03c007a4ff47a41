// Each class of each batch is a work item. Candidates leave a tournament one by one, so only those that are reached are
// ordered, or have their boxes read. The kept boxes lie in groups, field by field, and meet a candidate by vectors.

#include "compiler/codegen/boxes.h"
#include "compiler/cpu/schedules.h"
#include "compiler/cpu/selection/tournament.h"

namespace vmx::compiler {
namespace {

constexpr int kGroup = 16;
constexpr int64_t kFlopsPerBox = 64;

class KeptBoxes {
 public:
  KeptBoxes(Code& code, Val memory) : code_(code), memory_(memory), count_(code.integer(0)) {}

  static Dim bytesFor(Dim limit) { return roundUp(limit, kGroup) * kBoxFields * bytesOf(DType::F32); }

  Val count() const { return count_.get(); }

  Val suppresses(const Box& candidate, Val threshold) const {
    const Variable first(code_.integer(0));
    const Variable found(code_.integer(0, Kind::Bool));
    code_.loopWhile(
        [&] {
          const Val end = select(found.get(), 0, count());
          return first.get() < end;
        },
        [&] {
          Box group;
          for (int field = 0; field < kBoxFields; ++field) {
            group[field] = load(fieldAt(first.get(), field), Kind::F32, kGroup);
          }
          found.set(~equal(laneBits(overlapsAbove(group, candidate, threshold)), 0));
          first.set(first.get() + kGroup);
        });
    return found.get();
  }

  /// The rest of its group becomes copies of the box, which nms nothing that it does not.
  void add(const Box& box) const {
    const Val number = count();
    const Val lane = convert(number & (kGroup - 1), Kind::I32);
    const Val isEarlier = code_.laneNumbers(kGroup, Kind::I32) < lane;
    for (int field = 0; field < kBoxFields; ++field) {
      const Val place = fieldAt(number & -kGroup, field);
      store(place, select(isEarlier, load(place, Kind::F32, kGroup), box[field]));
    }
    count_.set(number + 1);
  }

 private:
  Val fieldAt(Val first, int field) const { return advance(memory_, first * kBoxFields + field * kGroup, Kind::F32); }

  Code& code_;
  Val memory_;
  Variable count_;
};

void suppressRow(Evaluator& e, const NmsSpec& spec) {
  Code& code = e.code();
  const Val result = advance(e.buffer(0), e(spec.rowOffset), Kind::I64);
  const Val threshold = e(spec.threshold);
  const KeptBoxes kept(code, advance(e.scratch(), e(Tournament::bytesFor(spec.length, DType::I32)), Kind::I8));
  Tournament candidates(e, spec.length, DType::I32);
  candidates.fill(NmsSpec::kBoxPosition, spec.key);
  code.loopWhile(
      [&] {
        const Val hasRoom = kept.count() < e(spec.limit);
        return hasRoom & candidates.hasMore();
      },
      [&] {
        const Val position = candidates.take();
        e.at(NmsSpec::kBoxPosition, position, [&] {
          const Box box = currentBox(e, spec);
          code.when(~kept.suppresses(box, threshold), [&] {
            kept.add(box);
            store(advance(result, kept.count(), Kind::I64), position);
          });
        });
      });
  store(result, kept.count());
}

}  // namespace

LaunchPlan planLaunch(const NmsSpec& nms) {
  LaunchPlan plan = costOf(nms.key, join(nms.rows, Shape{nms.length}));
  plan.items = elementCount(nms.rows);
  plan.flops = plan.flops + plan.items * nms.length * kFlopsPerBox;
  plan.scratchBytes = Tournament::bytesFor(nms.length, DType::I32) + KeptBoxes::bytesFor(nms.limit);
  return plan;
}

void emitSchedule(Evaluator& e, const NmsSpec& nms) {
  e.forItems(nms.rows, [&](std::span<const Val> row) { e.at(0, row, [&] { suppressRow(e, nms); }); });
}

}  // namespace vmx::compiler
