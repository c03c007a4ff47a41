#include "compiler/cpu/conv/window_tables.h"

#include "compiler/cpu/conv/window_tile.h"
#include "compiler/cpu/shared_function.h"

namespace vmx::compiler {
namespace {

/// Sizes as arguments of a shared function.
struct SizeList {
  SizeList(Evaluator& e, const Shape& shape) {
    for (const Dim size : shape) sizes.push_back(e(size));
  }

  std::vector<Val*> values() {
    std::vector<Val*> all;
    for (Val& size : sizes) all.push_back(&size);
    return all;
  }
  Val operator[](size_t axis) const { return sizes[axis]; }

  std::vector<Val> sizes;
};

}  // namespace

void fillRunTables(Evaluator& e, const ConvSpec& conv, const Shape& extents, const Tables& tables) {
  Code& code = e.code();
  const int rank = conv.rank();
  auto body = [&](const Tables& to, const SizeList& counts, const SizeList& dilations, const SizeList& strides) {
    const Variable run(code.integer(0));
    std::vector<Val> distances(rank + 1);
    const std::function<void(int, Val)> fillFrom = [&](int axis, Val offset) {
      if (axis > rank) {
        for (int k = 0; k < rank; ++k) store(to.entry(k, run.get()), distances[k]);
        store(to.entry(rank, run.get()), offset);
        store(to.entry(rank + 1, run.get()), code.integer(-1));
        return run.set(run.get() + 1);
      }
      code.loop(counts[axis], [&](Val step) {
        distances[axis] = axis < rank ? step * dilations[axis] : step;
        fillFrom(axis + 1, offset + distances[axis] * strides[axis]);
      });
    };
    fillFrom(0, code.integer(0));
  };
  if (elementCount(extents) == 1) {
    for (int k = 0; k <= rank + 1; ++k) store(tables.entry(k, 0), code.integer(k <= rank ? 0 : -1));
    return;
  }
  callShared(
      code, fmt::format("run_tables_{}d", rank),
      std::tuple(tables, SizeList(e, extents), SizeList(e, conv.dilations), SizeList(e, slice(conv.imageStrides, 1))),
      body);
}

// It goes along the last axis by vectors.
void fillPixelTables(Evaluator& e, const ConvSpec& conv, const Share& block, const Tables& tables) {
  Code& code = e.code();
  const int last = conv.rank();
  // A window's offset is that of the first, and a step for each axis of the outputs.
  Dim firstOffset = 0;
  Shape steps = {conv.imageStrides[0]};
  for (int axis = 0; axis < conv.rank(); ++axis) {
    firstOffset = firstOffset - conv.before[axis] * conv.imageStrides[axis + 1];
    steps.push_back(conv.strides[axis] * conv.imageStrides[axis + 1]);
  }
  auto body = [&](const Tables& to, Val first, Val pixels, const SizeList& outputs, Val corner,
                  const SizeList& stepOf) {
    std::vector<Variable> place;
    for (int axis = last; axis > 0; --axis) {
      const Val quotient = divideUnsigned(first, max(outputs[axis - 1], 1));
      place.emplace(place.begin(), first - quotient * outputs[axis - 1]);
      first = quotient;
    }
    place.emplace(place.begin(), first);
    const Val laneNumbers = code.laneNumbers(kMostWindowRows, Kind::I64);
    const Val laneOffsets = laneNumbers * stepOf[last];
    const Variable done(code.integer(0));
    auto fillRow = [&] {
      const Val start = done.get();
      const Val column = place[last].get();
      const Val count = min(outputs[last - 1] - column, pixels - start);
      Val rowOffset = corner;
      for (int axis = 0; axis <= last; ++axis) rowOffset = rowOffset + place[axis].get() * stepOf[axis];
      code.loop(0, count + (kMostWindowRows - 1), kMostWindowRows, [&](Val step) {
        const Val pixel = min(step, count);
        const Val isReal = laneNumbers < count - pixel;
        for (int axis = 0; axis < last; ++axis)
          store(to.entry(axis, start + pixel), splat(place[axis].get(), kMostWindowRows));
        store(to.entry(last, start + pixel), column + select(isReal, pixel + laneNumbers, count - 1));
        store(to.entry(last + 1, start + pixel),
              rowOffset + select(isReal, pixel * stepOf[last] + laneOffsets, (count - 1) * stepOf[last]));
      });
      done.set(start + count);
      place[last].set(0);
      Val carry = code.integer(1);
      for (int axis = last - 1; axis >= 0; --axis) {
        const Val next = place[axis].get() + carry;
        const Val wraps = axis > 0 ? equal(next, outputs[axis - 1]) : code.integer(0, Kind::Bool);
        place[axis].set(select(wraps, 0, next));
        carry = convert(wraps, Kind::I64);
      }
    };
    code.loopWhile([&] { return done.get() < pixels; }, fillRow);
  };
  callShared(
      code, fmt::format("pixel_tables_{}d", last),
      std::tuple(tables, block.first, block.count, SizeList(e, conv.outputs), e(firstOffset), SizeList(e, steps)),
      body);
}

void fillEvenOffsets(Evaluator& e, Dim stride, const Share& block, Val offsets) {
  Code& code = e.code();
  auto body = [&](Val to, Val first, Val pixels, Val step) {
    const Val laneNumbers = code.laneNumbers(kMostWindowRows, Kind::I64);
    const Val laneOffsets = laneNumbers * step;
    code.loop(0, pixels + (kMostWindowRows - 1), kMostWindowRows, [&](Val next) {
      const Val pixel = min(next, pixels);
      store(advance(to, pixel, Kind::I64),
            select(laneNumbers < pixels - pixel, (first + pixel) * step + laneOffsets, (first + pixels - 1) * step));
    });
  };
  callShared(code, "even_offsets", std::tuple(offsets, block.first, block.count, e(stride)), body);
}

}  // namespace vmx::compiler
