#include "compiler/cuda/head_tile.h"

#include "compiler/codegen/conversions.h"
#include "compiler/cuda/rewriting.h"

namespace vmx::compiler::cuda {
namespace {

/// Writes a thread's share of one tile, in vectors of `lanes` elements.
class HeadFiller {
 public:
  HeadFiller(Evaluator& e, const HeadTile& tile, Val firstRow, int lanes)
      : e_(e),
        tile_(tile),
        firstRow_(firstRow),
        lanes_(lanes),
        across_(tile.columns() / lanes),
        count_(tile.rows * across_),
        length_(tile.column.extent.constant()) {}

  void startCopies(const HeadTile::Staged& staged) {
    forOwnVectors([&](const Vector& vector) {
      e_.at(tile_.row.position, firstRow_ + vector.row, [&] {
        e_.at(position::kTemporary, divideUnsigned(vector.column, lanes_), [&] {
          const Val from = advance(e_.buffer(staged.load->slot), e_(staged.offset), memoryKindOf(staged.load->dtype));
          startCopy(stagingOf(vector), from, isReal(vector, 0));
        });
      });
    });
  }

  void fromStaging(Expr load) {
    // Then the zeros of the copies stay zeros.
    const bool isPlain =
        (isApplied(tile_.element, ScalarOp::Cast) ? tile_.element->operands[0] : tile_.element) == load;
    const bool isOperand = isPlain && load->dtype == (tile_.operands == Operands::F16 ? DType::F16 : DType::BF16) &&
                           tile_.operands != Operands::Tf32;
    forOwnVectors([&](const Vector& vector) {
      if (isOperand) return storeVector(placeOf(vector), loadVector(stagingOf(vector), Kind::I32, 4));
      const Val staged = decode(loadVector(stagingOf(vector), memoryKindOf(load->dtype), lanes_), load->dtype);
      const std::vector<Val> values = asVector(vector, [&] { e_.define(load, staged); });
      put(vector, isPlain ? values : masked(vector, values));
    });
  }

  void byElements() {
    e_.code().loop(e_.thread(), count_, e_.threads(), [&](Val number) {
      const Vector vector = vectorAt(number);
      std::vector<Val> values;
      atRow(vector, [&] {
        for (int k = 0; k < lanes_; ++k) {
          e_.at(tile_.column.position, min(vector.column + k, length_ - 1),
                [&] { values.push_back(e_(tile_.element)); });
        }
      });
      put(vector, masked(vector, values));
    });
  }

  /// Several loads are under way before the first store. A thread beyond the end repeats a load, but not its store.
  void byVectors() {
    const int64_t threads = e_.threads();
    const int64_t steps = std::min<int64_t>((count_ + threads - 1) / threads, 4);
    const bool isEven = count_ % (threads * steps) == 0;
    e_.code().loop(e_.thread(), count_, threads * steps, [&](Val first) {
      std::vector<std::pair<Vector, std::vector<Val>>> moves;
      for (int64_t step = 0; step < steps; ++step) {
        const Vector vector = vectorAt(isEven ? first + step * threads : min(first + step * threads, count_ - 1));
        moves.emplace_back(vector, masked(vector, asVector(vector, [] {})));
      }
      for (int64_t step = 0; step < steps; ++step) {
        auto store = [&] { put(moves[step].first, moves[step].second); };
        isEven ? store() : e_.code().when(first + step * threads < count_, store);
      }
    });
  }

 private:
  struct Vector {
    Val number;
    Val row;
    Val column;
  };

  Vector vectorAt(Val number) const {
    const Val row = divideUnsigned(number, across_);
    return {number, row, (number - row * across_) * lanes_};
  }

  void forOwnVectors(const std::function<void(const Vector&)>& body) {
    const Vector own = vectorAt(e_.thread());
    for (int64_t first = 0; first < count_; first += e_.threads()) {
      const Val number = e_.thread() + first;
      const Vector vector =
          first % across_ == 0 ? Vector{number, own.row + first / across_, own.column} : vectorAt(number);
      first + e_.threads() <= count_ ? body(vector) : e_.when(number < count_, [&] { body(vector); });
    }
  }

  Val stagingOf(const Vector& vector) const {
    return advance(e_.shared(), vector.number * kVectorBytes + tile_.stagingOffset, Kind::I8);
  }
  Val placeOf(const Vector& vector) const {
    return tile_.at(e_, vector.row, vector.column * operandBytesOf(tile_.operands));
  }

  Val isReal(const Vector& vector, int lane) const {
    const Val hasRow = vector.row < e_(tile_.row.extent) - firstRow_;
    return length_ == tile_.columns() ? hasRow : hasRow & (vector.column + lane < length_);
  }

  void atRow(const Vector& vector, const Evaluator::Body& body) {
    e_.at(tile_.row.position, min(firstRow_ + vector.row, e_(tile_.row.extent) - 1), body);
  }

  std::vector<Val> asVector(const Vector& vector, const Evaluator::Body& first) {
    std::vector<Val> values;
    atRow(vector, [&] {
      e_.atLanes({.position = tile_.column.position, .extent = tile_.column.extent, .lanes = lanes_},
                 min(vector.column, length_ - lanes_), {}, [&] {
                   first();
                   for (int k = 0; k < lanes_; ++k) values.push_back(laneOf(splat(e_(tile_.element), lanes_), k));
                 });
    });
    return values;
  }

  std::vector<Val> masked(const Vector& vector, std::vector<Val> values) const {
    for (int k = 0; k < lanes_; ++k) values[k] = select(isReal(vector, k), values[k], 0);
    return values;
  }

  void put(const Vector& vector, const std::vector<Val>& values) const {
    const std::vector<Val> words = operandWords(values, tile_.operands);
    for (size_t k = 0; k < words.size(); k += 4) {
      storeVector(advance(placeOf(vector), k, Kind::I32),
                  vectorOf(std::span(words).subspan(k, std::min<size_t>(words.size(), 4))));
    }
  }

  Evaluator& e_;
  const HeadTile& tile_;
  Val firstRow_;
  int lanes_;
  int64_t across_;
  int64_t count_;
  int64_t length_;
};

int lanesOfLoad(Expr load) { return kVectorBytes / static_cast<int>(bytesOf(load->dtype)); }

bool requireStaging(Evaluator& e, const HeadTile::Staged& staged) {
  return e.requireAligned(e.buffer(staged.load->slot), staged.offset, memoryKindOf(staged.load->dtype),
                          lanesOfLoad(staged.load));
}

}  // namespace

std::optional<HeadTile::Staged> HeadTile::stagedOf(Expr element, Axis row, Axis column, ShapeScope& scope) {
  std::vector<Expr> loads = unguardedNodes(element, ExprKind::Load);
  std::erase_if(loads, [&](Expr load) { return !load->uses(row.position) || !load->uses(column.position); });
  if (loads.size() != 1 || !loads[0]->operands.empty() || bytesOf(loads[0]->dtype) > 4) return std::nullopt;
  const int lanes = lanesOfLoad(loads[0]);
  const std::optional<Dim> offset = offsetOfVector(loads[0]->dims[0], column.position, column.extent, lanes, scope);
  if (!offset || floorMod(column.extent, lanes) != 0) return std::nullopt;
  return Staged{loads[0], *offset};
}

void HeadTile::fetch(Evaluator& e, Val firstRow) const {
  if (!staged) return;
  auto start = [&, copied = *staged] {
    if (requireStaging(e, copied)) HeadFiller(e, *this, firstRow, lanesOfLoad(copied.load)).startCopies(copied);
  };
  e.ifAligned(start, [] {});
  commitCopies(e.code());
}

void HeadTile::fill(Evaluator& e, Val firstRow) const {
  constexpr int kLanes = 4;
  HeadFiller direct(e, *this, firstRow, kLanes);
  if (staged) awaitCopies(e.code(), 0);
  if (floorMod(column.extent, kLanes) != 0) return direct.byElements();
  auto byVectors = [&] {
    if (!staged || !requireStaging(e, *staged)) return direct.byVectors();
    HeadFiller(e, *this, firstRow, lanesOfLoad(staged->load)).fromStaging(staged->load);
  };
  e.ifAligned(byVectors, [&] { direct.byElements(); });
}

}  // namespace vmx::compiler::cuda
