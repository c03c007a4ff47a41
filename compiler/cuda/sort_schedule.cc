// A block sorts a tile of a row in shared memory, by a bitonic network, and keeps as many items as are wanted. If the
// row has more tiles, a second kernel finds each kept item's rank by a binary search in the others, and gives up on it
// once that rank is too high. Items of equal keys compare by position, so the order is total and the sort stable.

#include <algorithm>
#include <bit>

#include "compiler/codegen/elements.h"
#include "compiler/cuda/sorting.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler::cuda {
namespace {

constexpr int64_t kLargestTile = 2048;
constexpr int kMostThreads = 256;

struct Sorting {
  SortSpec sort;
  /// If the positions go to the start of the scratch, its size there.
  std::optional<Dim> bytesInScratch;

  int64_t tile() const {
    return std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(intervalOf(sort.length).max, 2, kLargestTile)));
  }
  Dim tiles() const { return provablyAtMost(sort.length, tile()) ? 1 : ceilDiv(sort.length, tile()); }
  Dim kept() const { return min(sort.wanted, tile()); }
};

/// The first digit of an item's key, and the item's position.
struct Item {
  Val key;
  Val position;
};

class Sorter {
 public:
  Sorter(Evaluator& e, const Sorting& sorting)
      : e_(e),
        code_(e.code()),
        plan_(sorting),
        sort_(sorting.sort),
        kind_(memoryKindOf(sort_.key->dtype)),
        greatest_(neutralElement(code_, ScalarOp::Min, sort_.key->dtype)) {}

  void sortTile() {
    const std::vector<Val> point = e_.pointOf(e_.block(), join(sort_.rows, Shape{plan_.tiles()}));
    e_.at(0, point, [&] {
      const Val first = point.back() * plan_.tile();
      const Val count = min(e_(sort_.length) - first, plan_.tile());
      const Val span = code_.integer(1) << (64 - countLeadingZeros(count - 1));
      code_.loop(e_.thread(), span, e_.threads(), [&](Val slot) { putShared(slot, itemAt(first + slot)); });
      syncBlock(code_);
      runNetwork(span);
      code_.loop(e_.thread(), min(count, e_(plan_.kept())), e_.threads(), [&](Val slot) {
        const Item item = getShared(slot);
        if (plan_.tiles() == 1) return e_.inBlock([&] { place(slot, item); });
        code_.when(
            equal(e_(plan_.tiles()), 1), [&] { e_.inBlock([&] { place(slot, item); }); },
            [&] {
              const Val key = convert(item.key, Kind::I64);
              storeVector(keptAt(e_.block(), slot), vectorOf(std::array{key, item.position}));
            });
      });
    });
  }

  void rankItem(const Shape& points) {
    e_.when(e_.threadInGrid() < e_(elementCount(points)), [&] {
      const std::vector<Val> point = e_.pointOf(e_.threadInGrid(), points);
      const Val tile = point[point.size() - 2];
      const Val slot = point.back();
      const Val firstTile = divideUnsigned(e_.threadInGrid(), e_(max(plan_.kept(), 1))) - tile;
      e_.when(slot < keptIn(tile), [&] {
        e_.at(0, std::span(point).first(sort_.rows.size()), [&] {
          const Item item = getKept(firstTile + tile, slot);
          const Val wanted = e_(sort_.wanted);
          const Variable rank(plan_.bytesInScratch ? select(equal(item.key, greatest_), wanted, slot) : slot);
          const Variable other(code_.integer(0));
          code_.loopWhile([&] { return other.get() < select(rank.get() < wanted, e_(plan_.tiles()), 0); },
                          [&] {
                            const Val count = select(equal(other.get(), tile), 0, keptIn(other.get()));
                            const Val before = countBefore(item, firstTile + other.get(), count);
                            rank.set(rank.get() + before);
                            other.set(other.get() + 1);
                          });
          e_.when(rank.get() < wanted, [&] { place(rank.get(), item); });
        });
      });
    });
  }

 private:
  Val digitOf(Val position, Val digit) {
    Val key;
    e_.at(sort_.digitPosition(), std::array{digit, position}, [&] { key = e_(sort_.key); });
    return key;
  }

  /// Beyond the row's end, one that comes after all of the row's.
  Item itemAt(Val position) {
    const Variable key(greatest_);
    e_.when(position < e_(sort_.length * min(sort_.digits, 1)), [&] { key.set(digitOf(position, 0)); });
    return {key.get(), position};
  }

  Val precedes(const Item& a, const Item& b) {
    const Variable x(a.key);
    const Variable y(b.key);
    if (sort_.digits != 1) {
      const Val digits = select(max(a.position, b.position) < e_(sort_.length), e_(sort_.digits), 0);
      const Variable digit(code_.integer(1));
      code_.loopWhile(
          [&] {
            const Val isTied = equal(x.get(), y.get());
            return isTied & (digit.get() < digits);
          },
          [&] {
            x.set(digitOf(a.position, digit.get()));
            y.set(digitOf(b.position, digit.get()));
            digit.set(digit.get() + 1);
          });
    }
    const Val left = x.get();
    const Val right = y.get();
    const Val isEarlier = a.position < b.position;
    const Val isLess = left < right;
    return select(equal(left, right), isEarlier, isLess);
  }

  Val sharedKey(Val slot) const { return advance(advance(e_.shared(), plan_.tile(), Kind::I64), slot, kind_); }
  Item getShared(Val slot) const {
    return {load(sharedKey(slot), kind_), load(advance(e_.shared(), slot, Kind::I64), Kind::I64)};
  }
  void putShared(Val slot, const Item& item) const {
    store(sharedKey(slot), item.key);
    store(advance(e_.shared(), slot, Kind::I64), item.position);
  }

  void runNetwork(Val span) {
    const Variable run(code_.integer(2));
    const Variable distance(code_.integer(1));
    code_.loopWhile([&] { return run.get() <= span; },
                    [&] {
                      const Val size = run.get();
                      const Val gap = distance.get();
                      code_.loop(e_.thread(), span >> 1, e_.threads(), [&](Val pair) {
                        const Val low = pair + (pair & -gap);
                        orderPair(low, low + gap, equal(low & size, 0));
                      });
                      syncBlock(code_);
                      run.set(select(equal(gap, 1), size << 1, size));
                      distance.set(select(equal(gap, 1), size, gap >> 1));
                    });
  }

  void orderPair(Val low, Val high, Val ascends) {
    const Item a = getShared(low);
    const Item b = getShared(high);
    code_.when(precedes(a, b) ^ ascends, [&] {
      putShared(low, b);
      putShared(high, a);
    });
  }

  Val keptIn(Val tile) { return min(e_(sort_.length) - tile * plan_.tile(), e_(plan_.kept())); }
  /// `tile` counts through all rows.
  Val keptAt(Val tile, Val slot) {
    const Val start = advance(e_.scratch(), e_(plan_.bytesInScratch.value_or(0)), Kind::I8);
    return advance(start, (tile * e_(plan_.kept()) + slot) * 2, Kind::I64);
  }
  Item getKept(Val tile, Val slot) {
    const Val pair = loadVector(keptAt(tile, slot), Kind::I64, 2);
    return {convert(laneOf(pair, 0), kind_), laneOf(pair, 1)};
  }

  Val countBefore(const Item& item, Val tile, Val count) {
    const Variable low(code_.integer(0));
    const Variable high(count);
    code_.loopWhile(
        [&] { return low.get() < high.get(); },
        [&] {
          const Val middle = (low.get() + high.get()) >> 1;
          code_.when(precedes(getKept(tile, middle), item), [&] { low.set(middle + 1); }, [&] { high.set(middle); });
        });
    return low.get();
  }

  void place(Val rank, const Item& item) {
    const Val result = plan_.bytesInScratch ? e_.scratch() : e_.buffer(0);
    store(advance(result, e_(sort_.rowOffset) + rank, Kind::I64), item.position);
  }

  Evaluator& e_;
  Code& code_;
  const Sorting& plan_;
  const SortSpec& sort_;
  Kind kind_;
  Val greatest_;
};

std::vector<Stage> stagesOf(const Sorting& sorting) {
  const SortSpec& sort = sorting.sort;
  const Shape kept = join(sort.rows, Shape{sorting.tiles(), sorting.kept()});
  const Dim hasTiles = isLess(1, sorting.tiles());
  LaunchPlan plan = costOf(sort.key, join(sort.rows, Shape{sort.digits, sort.length}));
  plan.items = elementCount(sort.rows) * sorting.tiles() * min(sort.wanted, 1);
  plan.scratchBytes = sorting.bytesInScratch.value_or(0) + hasTiles * elementCount(kept) * 2 * bytesOf(DType::I64);
  const CudaCode code = {.threads = static_cast<int>(std::clamp<int64_t>(sorting.tile() / 2, kWarp, kMostThreads)),
                         .sharedBytes = sorting.tile() * (bytesOf(DType::I64) + bytesOf(sort.key->dtype)),
                         .emit = [=](Evaluator& e) { Sorter(e, sorting).sortTile(); }};
  return {{"tiles", plan, code},
          onlyIf(hasTiles, threadStage("rank", kept, {}, [=](Evaluator& e) { Sorter(e, sorting).rankItem(kept); }))};
}

}  // namespace

std::vector<Stage> planStages(const SortSpec& sort, const StageContext&) { return stagesOf({sort}); }

std::vector<Stage> sortIntoScratch(const SortSpec& sort, Dim bytes) {
  return stagesOf({sort, roundUp(bytes, kVectorBytes)});
}

}  // namespace vmx::compiler::cuda
