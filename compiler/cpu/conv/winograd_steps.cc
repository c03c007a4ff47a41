// Patch and weights are taken as polynomials at 0, at pairs of opposite points, and at infinity. The divisors of the
// interpolation are all left to the last step, which keeps the weights' transform cheap enough to be done in each run.

#include "compiler/cpu/conv/winograd_steps.h"

#include "compiler/cpu/conv/stages.h"
#include "compiler/cpu/matmul/register_block.h"
#include "compiler/cpu/shared_function.h"

namespace vmx::compiler::winograd {
namespace {

using Line = std::vector<Val>;

/// The pairs of F(4, 3). They round about a third as much as the usual 1 and 2, and all their products are exact.
constexpr double kNear = 0.625;
constexpr double kFar = 1.5;
constexpr double kNear2 = kNear * kNear;
constexpr double kFar2 = kFar * kFar;

Line ofPixels(const Line& d) {
  if (d.size() == 4) return {d[0] - d[2], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  auto end = [&](int k) { return fma(d[k], kNear2 * kFar2, fma(d[k + 2], -(kNear2 + kFar2), d[k + 4])); };
  Line points = {end(0)};
  for (const auto& [point, other] : {std::pair(kNear, kFar2), std::pair(kFar, kNear2)}) {
    const Val even = fma(d[2], -other, d[4]);
    const Val odd = fma(d[1], -other, d[3]);
    points.insert(points.end(), {fma(odd, point, even), fma(odd, -point, even)});
  }
  points.push_back(end(1));
  return points;
}

Line ofTaps(int m, const Line& g) {
  if (m == 2) {
    const Val even = g[0] + g[2];
    return {g[0], even + g[1], even - g[1], g[2]};
  }
  Line points = {g[0]};
  for (const double point : {kNear, kFar}) {
    const Val even = fma(g[2], point * point, g[0]);
    points.insert(points.end(), {fma(g[1], point, even), fma(g[1], -point, even)});
  }
  points.push_back(g[2]);
  return points;
}

Line ofSums(const Line& s) {
  if (s.size() == 4) return {fma(s[1] + s[2], 0.5, s[0]), fma(s[1] - s[2], 0.5, s[3])};
  constexpr double kNearScale = 1 / (2 * kNear2 * (kNear2 - kFar2));
  constexpr double kFarScale = 1 / (2 * kFar2 * (kFar2 - kNear2));
  const Val nearEven = s[1] + s[2];
  const Val nearOdd = s[1] - s[2];
  const Val farEven = s[3] + s[4];
  const Val farOdd = s[3] - s[4];
  return {fma(nearEven, kNearScale, fma(farEven, kFarScale, s[0] * (1 / (kNear2 * kFar2)))),
          fma(nearOdd, kNearScale * kNear, farOdd * (kFarScale * kFar)),
          fma(nearEven, kNearScale * kNear2, farEven * (kFarScale * kFar2)),
          fma(nearOdd, kNearScale * kNear2 * kNear, fma(farOdd, kFarScale * kFar2 * kFar, s[5]))};
}

/// Applies `transform` to the rows of a square and then to its columns. `read` and `write` number elements row by row.
void transformSquare(int side, const std::function<Val(int)>& read, const std::function<Line(const Line&)>& transform,
                     const std::function<void(int, Val)>& write) {
  std::vector<Line> rows;
  for (int row = 0; row < side; ++row) {
    Line line;
    for (int column = 0; column < side; ++column) line.push_back(read(row * side + column));
    rows.push_back(transform(line));
  }
  const int width = static_cast<int>(rows[0].size());
  for (int column = 0; column < width; ++column) {
    Line line;
    for (const Line& row : rows) line.push_back(row[column]);
    line = transform(line);
    for (int row = 0; row < width; ++row) write(row * width + column, line[row]);
  }
}

struct PatchTile {
  Val patches;
  Val chunkStride;
  Val weights;
  Val sums;
  Val depth;
  Val accumulates;
  Val fetch;
  Val fetchStep;
};

void emitTile(Code& code, const Processor& processor, const PatchTile& tile, int64_t width, int rows, int vectors) {
  const RegisterBlock sums(code, processor.isa->baselineFor({}), processor.lanes, rows, vectors);
  const Variable left(tile.patches);
  const Variable right(tile.weights);
  const Variable fetch(tile.fetch);
  constexpr int kUnrolled = 2;
  code.loop(kUnrolled, tile.depth + 1, kUnrolled, [&](Val done) {
    for (int k = 0; k < kUnrolled; ++k) {
      prefetch(fetch.get(), true);
      fetch.set(advance(fetch.get(), tile.fetchStep, Kind::I8));
      sums.step(sums.loadRight(right.get(), k * width),
                [&](int row) { return advanceFloats(left.get(), row * kChunk + k); });
    }
    right.set(advanceFloats(right.get(), kUnrolled * width));
    const Val toNextChunk = tile.chunkStride - (kChunk - kUnrolled);
    left.set(advanceFloats(left.get(), select(equal(done & (kChunk - 1), 0), toNextChunk, kUnrolled)));
  });
  sums.store(tile.sums, width, tile.accumulates);
}

void emitMatMuls(Code& code, const Processor& processor, const MatMuls& p) {
  const int lanes = processor.lanes;
  const int64_t width = p.next.width;
  const int mostRows = processor.accumulators / 2;
  const Val tiles = ceilDiv(p.patchCount, mostRows);
  const Val registerBlocks = ceilDiv(p.columns, 2 * lanes);
  const EvenShares rowsOf(p.patchCount, tiles);

  // Each tile fetches a part of one tap of the next weights.
  const Val tilesPerTap = max(divideUnsigned(p.points * tiles * registerBlocks, kTaps), 1);
  const Val tapBytes = p.next.channels * (width * sizeof(float));
  const Val fetchStep = ceilDiv(tapBytes, tilesPerTap * p.depth);
  const Variable tap(code.integer(0));
  const Variable part(code.integer(0));

  auto multiplyTile = [&](Val point, Val column, const Share& rows) {
    const Val fetch = advanceFloats(p.next.first, min(tap.get(), kTaps - 1) * p.next.tapStride);
    const PatchTile tile = {.patches = advanceFloats(p.patches.first, point * p.patches.stride + rows.first * kChunk),
                            .chunkStride = p.chunkStride,
                            .weights = advanceFloats(p.weights.first, point * p.weights.stride + column),
                            .sums = advanceFloats(p.sums.first, point * p.sums.stride + rows.first * width + column),
                            .depth = p.depth,
                            .accumulates = p.accumulates,
                            .fetch = advance(fetch, part.get() * p.depth * fetchStep, Kind::I8),
                            .fetchStep = fetchStep};
    const Val endsTap = equal(part.get() + 1, tilesPerTap);
    part.set(select(endsTap, 0, part.get() + 1));
    tap.set(tap.get() + convert(endsTap, Kind::I64));
    auto ofVectors = [&](int vectors) {
      code.choose(rows.count, 1, mostRows, [&](int count) { emitTile(code, processor, tile, width, count, vectors); });
    };
    if (width == lanes) return ofVectors(1);
    if (lanes < kChunk) return ofVectors(2);
    code.when(p.columns - column > lanes, [&] { ofVectors(2); }, [&] { ofVectors(1); });
  };
  code.loop(p.points, [&](Val point) {
    code.loop(0, p.columns, 2 * lanes,
              [&](Val column) { code.loop(tiles, [&](Val number) { multiplyTile(point, column, rowsOf[number]); }); });
  });
}

}  // namespace

void transformPatch(Evaluator& e, int m, DType dtype, const Patch& patch, int64_t channels, const Points& to,
                    Val chunkStride) {
  Code& code = e.code();
  const int lanes = e.processor().lanes;
  const int side = m + 2;
  const Kind kind = memoryKindOf(dtype);
  const bool masked = channels % lanes != 0;
  auto body = [&](const Patch& given, Val count, const Points& points, Val stride) {
    constexpr int kRowLength = 8;
    const Val pixels = code.stack(side * kRowLength * sizeof(int64_t));
    const Val columns = code.laneNumbers(kRowLength, Kind::I64);
    const Val hasColumn = ~equal(given.columnsInside & (splat(code.integer(1), kRowLength) << columns), 0);
    for (int row = 0; row < side; ++row) {
      const Val pixel = advance(advance(given.corner, given.rowStride * row, kind), columns * given.columnStride, kind);
      store(advance(pixels, row * kRowLength, Kind::I64),
            select(hasColumn & ~equal(given.rowsInside & (1 << row), 0), pixel, given.zeros));
    }
    code.loop(0, count, lanes, [&](Val channel) {
      const Val mask = masked ? e.lanesBefore(channel, count, lanes) : Val();
      const Val place =
          advanceFloats(points.first, divideUnsigned(channel, kChunk) * stride + (channel & (kChunk - 1)));
      auto read = [&](int k) {
        const Val pixel = load(advance(pixels, k / side * kRowLength + k % side, Kind::I64), Kind::Pointer);
        return decode(load(advance(pixel, channel, kind), kind, lanes, mask), dtype);
      };
      transformSquare(side, read, ofPixels, [&](int k, Val x) { store(advanceFloats(place, points.stride * k), x); });
    });
  };
  callShared(code, fmt::format("winograd{}_patch_{}{}", m, nameOf(dtype), masked ? "_masked" : ""),
             std::tuple(patch, Val(channels), to, chunkStride), body);
}

void transformWeights(Evaluator& e, int m, DType dtype, const Weights& weights, const Points& to) {
  const int lanes = e.processor().lanes;
  const bool hasPairs = dtype == DType::BF16;
  auto body = [&](const Points& taps, Val count, const Points& points) {
    e.code().loop(0, count, lanes, [&](Val at) {
      for (int half = 0; half < (hasPairs ? 2 : 1); ++half) {
        auto read = [&](int k) {
          const Val words = load(advanceFloats(advanceFloats(taps.first, at), taps.stride * k), Kind::I32, lanes);
          return bitcast(!hasPairs ? words : half == 0 ? words << 16 : words & ~0xFFFF, Kind::F32);
        };
        const Val place = advanceFloats(
            points.first, hasPairs ? at + (divideUnsigned(at, weights.width) + half) * weights.width : at);
        transformSquare(
            3, read, [&](const Line& line) { return ofTaps(m, line); },
            [&](int k, Val x) { store(advanceFloats(place, points.stride * k), x); });
      }
    });
  };
  callShared(e.code(),
             fmt::format("winograd{}_weights{}", m, hasPairs ? fmt::format("_in_pairs_{}", weights.width) : ""),
             std::tuple(Points{weights.first, weights.tapStride}, weights.channels * weights.width, to), body);
}

void multiply(Evaluator& e, const MatMuls& matmuls) {
  callShared(e.code(), fmt::format("winograd_matmuls_{}", matmuls.next.width), std::tuple(matmuls),
             [&](const MatMuls& given) { emitMatMuls(e.code(), e.processor(), given); });
}

void transformSums(Evaluator& e, int m, const Points& sums, Val columns, int64_t width, Val outputs) {
  const int lanes = e.processor().lanes;
  auto body = [&](const Points& points, Val count, Val to) {
    e.code().loop(0, count, lanes, [&](Val at) {
      transformSquare(
          m + 2,
          [&](int k) {
            return load(advanceFloats(advanceFloats(points.first, at), points.stride * k), Kind::F32, lanes);
          },
          ofSums, [&](int k, Val x) { store(advanceFloats(to, at + k * width), x); });
    });
  };
  callShared(e.code(), fmt::format("winograd{}_sums_{}", m, width), std::tuple(sums, columns, outputs), body);
}

}  // namespace vmx::compiler::winograd
