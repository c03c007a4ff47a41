#include "compiler/cpu/matmul/tile.h"

#include <array>
#include <bit>

#include "compiler/cpu/matmul/byte_passes.h"
#include "compiler/cpu/matmul/register_block.h"
#include "compiler/cpu/prefetch.h"
#include "compiler/cpu/shared_function.h"
#include "compiler/cpu/shares.h"

namespace vmx::compiler {
namespace {

/// The function that multiplies tiles with one microkernel.
class TileFunction {
 public:
  TileFunction(Code& code, const Processor& processor, const Microkernel& microkernel, const Tile& tile)
      : code_(code),
        processor_(processor),
        microkernel_(microkernel),
        tile_(tile),
        lanes_(microkernel.lanesOn(processor)) {}

  void emit(int rows) {
    const int panelVectors = static_cast<int>(microkernel_.tile.columns / lanes_);
    const int vectors =
        std::min<int>(panelVectors, std::bit_floor<unsigned>(microkernel_.accumulatorsOn(processor_) / rows));
    const int registerBlocks = panelVectors / vectors;
    // A tile that may be alone fetches all the cache lines in a row of the next panel, and one of two tiles half of
    // them.
    const bool mayBeAlone = streams() || microkernel_.splitsTileOn(processor_);
    const int lines = mayBeAlone ? static_cast<int>(microkernel_.panelRowBytes() / kCacheLineBytes) : 2;
    const Val bytesOfBlock = divideUnsigned(tile_.fetchStep, registerBlocks);
    Fetches fetches = {.first = tile_.fetch, .count = std::max(lines / registerBlocks, 1)};
    fetches.step = divideUnsigned(bytesOfBlock, fetches.count);

    if (registerBlocks == 1 && !microkernel_.splitsTileOn(processor_)) {
      code_.choose(ceilDiv(tile_.columns, lanes_), 1, vectors, [&](int used) {
        emitRegisterBlock(rows, used, code_.integer(0), used == vectors ? fetches : Fetches());
      });
      return;
    }
    if (tile_.isZipped) zipLeftRows(rows);
    const int width = vectors * lanes_;
    code_.loop(0, tile_.columns, width, [&](Val column) {
      fetches.first = advance(tile_.fetch, divideUnsigned(column, width) * tile_.depth * bytesOfBlock, Kind::I8);
      emitRegisterBlock(rows, vectors, column, fetches);
    });
  }

 private:
  /// Each step makes `count` fetches, `step` bytes apart.
  struct Fetches {
    Val first;
    int count = 0;
    Val step;

    Val address(Val k, int number) const { return advance(first, (k * count + number) * step, Kind::I8); }
  };

  bool streams() const { return tile_.stream.exists(); }

  Val leftAt(int row, Val k) const {
    return advance(advance(tile_.left, tile_.leftStride * row, Kind::I32), k, Kind::I32);
  }
  std::vector<Val> zipLeftAt(int rows, Val k) const {
    return zipLeft(rows, [&](int row) { return leftAt(row, k); });
  }
  Val zippedLeftAt(int rows, Val k, int pair) const {
    return advance(zippedLeft_, k * (rows + rows % 2) + pair * lanes_, Kind::I32);
  }

  /// Once for all the register blocks.
  void zipLeftRows(int rows) {
    zippedLeft_ = code_.stack(tuning::kDepthBlock * (rows + rows % 2) * bytesOf(Kind::I32));
    const Val vectorsEnd = tile_.depth & -lanes_;
    code_.loop(0, vectorsEnd, lanes_, [&](Val k) {
      std::vector<Val> words;
      for (int row = 0; row < rows; ++row) words.push_back(load(leftAt(row, k), Kind::I32, lanes_));
      for (int row = 0; row < rows; row += 2) {
        const Val lower = words[std::min(row + 1, rows - 1)];
        store(zippedLeftAt(rows, k, row / 2), pickLanes(words[row], lower, std::array{0, 1, 4, 5}));
        store(zippedLeftAt(rows, k + 2, row / 2), pickLanes(words[row], lower, std::array{2, 3, 6, 7}));
      }
    });
    code_.loop(vectorsEnd, tile_.depth & -2, 2, [&](Val k) {
      for (int pair = 0; const Val words : zipLeftAt(rows, k)) store(zippedLeftAt(rows, k, pair++), words);
    });
  }

  std::vector<Val> leftOfMatrixStep(int rows, Val k) const {
    if (!tile_.isZipped) return zipLeftAt(rows, k);
    std::vector<Val> left;
    for (int pair = 0; 2 * pair < rows; ++pair) left.push_back(load(zippedLeftAt(rows, k, pair), Kind::I32, lanes_));
    return left;
  }

  void emitRegisterBlock(int rows, int vectors, Val column, const Fetches& fetches) {
    std::vector<Val> leftRows;
    for (int row = 0; row < rows; ++row) {
      leftRows.push_back(advance(tile_.left, tile_.leftStride * row, microkernel_.leftKind()));
    }
    const Val panel = advance(tile_.panel, column, microkernel_.rightKind());
    auto emitChain = [&](Val begin, Val end, Val accumulates) {
      const RegisterBlock sums(code_, microkernel_, lanes_, rows, vectors);
      if (sums.hasMatrixSteps()) {
        const Val pairedEnd = end - ((end - begin) & 1);
        code_.loop(begin, pairedEnd, 2, [&](Val k) {
          for (const int i : {0, 1}) fetch(fetches, k + i);
          sums.matrixStep(leftOfMatrixStep(rows, k), advance(panel, k * microkernel_.tile.columns, Kind::I32),
                          microkernel_.tile.columns, tile_.isZipped);
        });
        sums.endMatrixSteps();
        begin = pairedEnd;
      }
      const bool isCommon = rows >= microkernel_.tile.rows - 1 && !sums.hasMatrixSteps();
      forSteps(isCommon, begin, end, fetches, [&](Val k, const Code::Body& fetch) {
        const std::vector<Val> right = sums.loadRight(panel, k * microkernel_.tile.columns);
        fetch();
        sums.step(right, [&](int row) { return advance(leftRows[row], k, microkernel_.leftKind()); });
      });
      sums.store(advance(tile_.sums, column, microkernel_.sumKind()), tile_.sumStride, accumulates);
    };
    if (!microkernel_.needsChains()) return emitChain(code_.integer(0), tile_.depth, tile_.accumulates);
    code_.loop(0, max(tile_.depth, 1), tile_.chainLength, [&](Val begin) {
      emitChain(begin, min(begin + tile_.chainLength, tile_.depth), tile_.accumulates | begin);
    });
  }

  /// Only the loop of a common tile is worth unrolling.
  void forSteps(bool isCommon, Val begin, Val end, const Fetches& fetches,
                const std::function<void(Val k, const Code::Body& fetch)>& step) {
    constexpr int kSteps = tuning::kStepsPerFetch;
    // From four tiles on, one cache line can serve several steps.
    if (microkernel_.splitsTileOn(processor_) && !streams() && isCommon) {
      const Val unrolledEnd = select(fetches.step * (kSteps * fetches.count) <= kCacheLineBytes, end & -kSteps, begin);
      code_.loop(begin, unrolledEnd, kSteps, [&](Val k) {
        prefetch(fetches.address(k, 0), true);
        for (int i = 0; i < kSteps; ++i) step(k + i, [] {});
      });
      begin = unrolledEnd;
    }
    code_.loop(begin, end, 1, [&](Val k) { step(k, [&] { fetch(fetches, k); }); });
  }

  void fetch(const Fetches& fetches, Val k) const {
    if (streams() && fetches.count > 0) return tile_.stream.fetchLinesAhead(fetches.address(k, 0), fetches.count);
    for (int i = 0; i < fetches.count; ++i) prefetch(fetches.address(k, i), true);
  }

  Code& code_;
  const Processor& processor_;
  const Microkernel& microkernel_;
  const Tile& tile_;
  int lanes_;
  Val zippedLeft_;
};

void callMicrokernel(Evaluator& e, Tile tile, const Microkernel& microkernel) {
  if (!tile.fetch.exists()) tile.fetch = tile.panel;
  tile.halves = {};
  const std::string name = fmt::format("tile_{}{}{}", microkernel.name, tile.stream.exists() ? "_streaming" : "",
                                       tile.isZipped ? "_zipped" : "");
  callShared(e.code(), name, std::tuple(tile), [&](const Tile& given) {
    e.code().choose(given.rows, given.isZipped ? kFewestMatrixRows : 1, microkernel.tile.rows,
                    [&](int rows) { TileFunction(e.code(), e.processor(), microkernel, given).emit(rows); });
  });
}

void multiplyInPasses(Evaluator& e, const Tile& tile, const Microkernel& microkernel) {
  auto forRuns = [&](const auto& body) {
    e.code().loop(tile.rows,
                  [&](Val row) { body({row, 0, advance(tile.left, row * tile.leftStride, Kind::I32), tile.depth}); });
  };
  auto multiplyHalf = [&](int pass, Val left) {
    Tile half = tile;
    half.left = left;
    half.leftStride = tile.depth * 2;
    half.accumulates = tile.accumulates | pass;
    half.fetchStep = divideUnsigned(tile.fetchStep, 2);
    half.fetch = advance(tile.fetch, tile.depth * half.fetchStep * pass, Kind::I8);
    callMicrokernel(e, half, microkernel.halves[pass]);
  };
  emitBytePasses(e.code(), e.processor().lanes,
                 {forRuns, tile.depth, tile.halves, [&] { callMicrokernel(e, tile, microkernel); }, multiplyHalf});
}

}  // namespace

void multiplyTile(Evaluator& e, const Tile& tile, const OperandTypes& types) {
  if (tile.isZipped) return callMicrokernel(e, tile, *matrixMicrokernelOf(*e.processor().isa, types));
  withMicrokernel(e, types, tile.halves.exists() && !tile.stream.exists(), [&](const Microkernel& microkernel) {
    microkernel.halves.empty() ? callMicrokernel(e, tile, microkernel) : multiplyInPasses(e, tile, microkernel);
  });
}

}  // namespace vmx::compiler
