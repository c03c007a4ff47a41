// Each row is a work item, from which only the wanted keys are taken. Items of several digits are sorted once for each,
// from the last digit to the first.

#include "compiler/cpu/schedules.h"
#include "compiler/cpu/selection/tournament.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kFlopsPerKeyTaken = 2048;

Val entryAt(Val list, Val position) { return advance(list, position, Kind::I64); }

class RowSorter {
 public:
  RowSorter(Evaluator& e, const SortSpec& sort)
      : e_(e),
        code_(e.code()),
        sort_(sort),
        keys_(e, sort.length, sort.key->dtype),
        result_(entryAt(e.buffer(0), e(sort.rowOffset))) {}

  void sortByOneDigit() {
    keys_.fill(sort_.elementPosition(), sort_.key);
    takeWanted([](Val place) { return place; });
  }

  void sortByDigits() {
    const Val length = e_(sort_.length);
    const Val digits = e_(sort_.digits);
    const Val order = advance(e_.scratch(), e_(Tournament::bytesFor(sort_.length, sort_.key->dtype)), Kind::I8);
    code_.loop(length, [&](Val item) { store(entryAt(result_, item), item); });
    code_.loop(digits, [&](Val pass) {
      e_.at(sort_.digitPosition(), digits - pass - 1, [&] {
        keys_.fill([&](Val place) {
          const Val item = load(entryAt(result_, place), Kind::I64);
          store(entryAt(order, place), item);
          return keyOf(item);
        });
        takeWanted([&](Val place) { return load(entryAt(order, place), Kind::I64); });
      });
    });
  }

 private:
  Val keyOf(Val item) {
    Val key;
    e_.at(sort_.elementPosition(), item, [&] { key = e_(sort_.key); });
    return key;
  }

  /// `itemAt` gives the item at a place in the tournament.
  void takeWanted(const std::function<Val(Val)>& itemAt) {
    const Val wanted = e_(sort_.wanted);
    const Variable count(code_.integer(0));
    auto append = [&](Val item) {
      store(entryAt(result_, count.get()), item);
      count.set(count.get() + 1);
    };
    auto whileShortAnd = [&](const std::function<Val()>& condition, const Code::Body& body) {
      code_.loopWhile(
          [&] {
            const Val holds = condition();
            return holds & (count.get() < wanted);
          },
          body);
    };
    whileShortAnd([&] { return keys_.hasMore(); }, [&] { append(itemAt(keys_.take())); });

    // What the tournament never gives up is equal, and so in order.
    const Variable place(code_.integer(0));
    whileShortAnd([&] { return place.get() < e_(sort_.length); },
                  [&] {
                    const Val item = itemAt(place.get());
                    code_.when(equal(keyOf(item), keys_.greatest()), [&] { append(item); });
                    place.set(place.get() + 1);
                  });
  }

  Evaluator& e_;
  Code& code_;
  const SortSpec& sort_;
  Tournament keys_;
  Val result_;
};

}  // namespace

LaunchPlan planLaunch(const SortSpec& sort) {
  LaunchPlan plan = costOf(sort.key, join(sort.rows, Shape{sort.digits, sort.length}));
  plan.items = elementCount(sort.rows) * min(sort.wanted, 1);
  plan.flops = plan.flops + elementCount(sort.rows) * sort.digits * sort.wanted * kFlopsPerKeyTaken;
  plan.scratchBytes =
      Tournament::bytesFor(sort.length, sort.key->dtype) + (sort.digits == 1 ? 0 : sort.length * bytesOf(DType::I64));
  return plan;
}

void emitSchedule(Evaluator& e, const SortSpec& sort) {
  e.forItems(sort.rows, [&](std::span<const Val> row) {
    e.at(0, row, [&] {
      RowSorter sorter(e, sort);
      if (sort.digits == 1) return sorter.sortByOneDigit();
      sorter.sortByDigits();
    });
  });
}

}  // namespace vmx::compiler
