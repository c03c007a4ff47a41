// Each class's boxes are sorted, and then a block takes them in batches of one a thread. A thread first holds its box
// against those kept from earlier batches. Then the first box that is left is kept, and suppresses others, until none
// is.

#include <array>
#include <limits>

#include "compiler/codegen/boxes.h"
#include "compiler/cuda/rewriting.h"
#include "compiler/cuda/sorting.h"
#include "compiler/cuda/team.h"

namespace vmx::compiler::cuda {
namespace {

constexpr int kNmsThreads = 128;
constexpr Teams kNmsBlock = {kNmsThreads, kNmsThreads};

class Suppressor {
 public:
  Suppressor(Evaluator& e, const NmsSpec& spec)
      : e_(e),
        code_(e.code()),
        spec_(spec),
        team_(e, kNmsBlock),
        result_(advance(e.buffer(0), e(spec.rowOffset), Kind::I64)),
        threshold_(e(spec.threshold)),
        kept_(code_.integer(0)) {}

  void emit() {
    const Val candidates = countCandidates();
    const Val order = advance(e_.scratch(), e_.block() * e_(spec_.length), Kind::I64);
    const Variable first(code_.integer(0));
    code_.loopWhile([&] { return first.get() < select(hasRoom(), candidates, 0); },
                    [&] {
                      const Val batch = advance(order, first.get(), Kind::I64);
                      takeBatch(batch, candidates - first.get());
                      first.set(first.get() + kNmsThreads);
                    });
    e_.when(equal(e_.thread(), 0), [&] { store(result_, kept_.get()); });
  }

 private:
  Val hasRoom() { return kept_.get() < e_(spec_.limit); }

  Val countCandidates() {
    const Variable count(code_.integer(0));
    code_.loop(e_.thread(), e_(spec_.length), kNmsThreads, [&](Val box) {
      e_.at(NmsSpec::kBoxPosition, box, [&] {
        const Val isCandidate = e_(spec_.key) < std::numeric_limits<int32_t>::max();
        count.set(count.get() + convert(isCandidate, Kind::I64));
      });
    });
    return team_.total(count.get(), ScalarOp::Add, DType::I64);
  }

  Box boxListedAt(Val list, Val number) {
    Box box;
    e_.at(NmsSpec::kBoxPosition, load(advance(list, number, Kind::I64), Kind::I64),
          [&] { box = currentBox(e_, spec_); });
    return box;
  }

  void takeBatch(Val batch, Val count) {
    const Box own = boxListedAt(batch, min(e_.thread(), count - 1));
    const Variable isLeft(e_.thread() < count);
    auto meet = [&](const Box& kept) {
      const Val survives = ~overlapsAbove(kept, own, threshold_);
      isLeft.set(isLeft.get() & survives);
    };
    const Variable earlier(code_.integer(1));
    code_.loopWhile([&] { return earlier.get() <= select(isLeft.get(), kept_.get(), 0); },
                    [&] {
                      meet(boxListedAt(result_, earlier.get()));
                      earlier.set(earlier.get() + 1);
                    });

    const Variable winner(code_.integer(0));
    code_.loopWhile(
        [&] {
          const Val offer = convert(select(isLeft.get(), e_.thread(), kNmsThreads), Kind::I32);
          winner.set(convert(team_.total(offer, ScalarOp::Min, DType::I32), Kind::I64));
          const Val isFound = winner.get() < kNmsThreads;
          return isFound & hasRoom();
        },
        [&] {
          kept_.set(kept_.get() + 1);
          code_.when(equal(e_.thread(), winner.get()), [&] {
            const Val position = load(advance(batch, e_.thread(), Kind::I64), Kind::I64);
            store(advance(result_, kept_.get(), Kind::I64), position);
            isLeft.set(0);
          });
          meet(boxListedAt(batch, winner.get()));
        });
  }

  Evaluator& e_;
  Code& code_;
  const NmsSpec& spec_;
  Team team_;
  Val result_;
  Val threshold_;
  Variable kept_;
};

}  // namespace

std::vector<Stage> planStages(const NmsSpec& nms, const StageContext& context) {
  const Shape all = join(nms.rows, Shape{nms.length});
  SortSpec sort = {.rows = nms.rows,
                   .digits = 1,
                   .length = nms.length,
                   .wanted = nms.length,
                   .rowOffset = flatten(join(context.scope.indices(nms.rows), Index{0}), all)};
  const Dim item = context.scope.index(sort.elementPosition(), nms.length);
  sort.key = withIndex(nms.key, NmsSpec::kBoxPosition, item, context.pool);
  std::vector<Stage> stages = sortIntoScratch(sort, elementCount(all) * bytesOf(DType::I64));

  LaunchPlan plan = costOf(nms.key, all);
  plan.items = elementCount(nms.rows);
  auto emit = [=](Evaluator& e) { e.at(0, e.pointOf(e.block(), nms.rows), [&] { Suppressor(e, nms).emit(); }); };
  stages.push_back({"", plan, CudaCode{.threads = kNmsThreads, .sharedBytes = kNmsBlock.sharedBytes(), .emit = emit}});
  return stages;
}

}  // namespace vmx::compiler::cuda
