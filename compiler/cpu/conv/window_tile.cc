#include "compiler/cpu/conv/window_tile.h"

#include "compiler/cpu/matmul/byte_passes.h"
#include "compiler/cpu/matmul/register_block.h"
#include "compiler/cpu/prefetch.h"
#include "compiler/cpu/shared_function.h"
#include "compiler/cpu/shares.h"
#include "compiler/cpu/tuning.h"

namespace vmx::compiler {
namespace {

Val integerAt(Val table, Val number) { return load(advance(table, number, Kind::I64), Kind::I64); }

int stepsPerFetchOf(const WindowTileForm& form) { return form.steps == tuning::kStepsPerFetch ? form.steps : 1; }

/// The function for one register block of a tile: `rows` by `vectors` sums.
class WindowBlockFunction {
 public:
  WindowBlockFunction(Evaluator& e, const Microkernel& microkernel, const WindowTile& tile, const WindowTileForm& form)
      : code_(e.code()),
        microkernel_(microkernel),
        tile_(tile),
        form_(form),
        lanes_(microkernel.lanesOn(e.processor())),
        weights_(tile.weights),
        fetch_(tile.fetch),
        fetchList_(tile.fetchList) {}

  void emit(int rows, int vectors) {
    for (int row = 0; row < rows; ++row) windows_.push_back(advanceLeft(tile_.image, integerAt(tile_.rowOffsets, row)));
    auto emitChain = [&](const Range& runs, const Range& elements) {
      const RegisterBlock sums(code_, microkernel_, lanes_, rows, vectors);
      if (form_.isOneRun) {
        addRun(sums, 0, elements);
      } else {
        code_.loop(runs.begin, runs.end, 1, [&](Val run) { addRunUnlessPadding(sums, run, elements); });
      }
      if (takesPairs(sums)) sums.endMatrixSteps();
      sums.store(tile_.sums, form_.width, tile_.accumulates | runs.begin | elements.begin);
    };
    if (form_.isOneChain) return emitChain({0, tile_.runs}, {0, tile_.length});
    auto emitChains = [&](const Range& runs) {
      if (form_.singleElements) return emitChain(runs, {0, 1});
      forRanges(tile_.length, tile_.chainLength, [&](const Range& elements) { emitChain(runs, elements); });
    };
    form_.isOneRun ? emitChains({0, 1}) : forRanges(tile_.runs, tile_.chainRuns, emitChains);
  }

 private:
  struct Range {
    Val begin;
    Val end;
  };

  /// There is always one, so that the sums are written.
  void forRanges(Val count, Val step, const std::function<void(const Range&)>& body) {
    code_.loop(0, max(count, 1), step, [&](Val begin) { body({begin, min(begin + step, count)}); });
  }

  bool takesPairs(const RegisterBlock& sums) const {
    return sums.hasMatrixSteps() && !form_.singleElements && form_.steps % 2 == 0;
  }

  Val advanceLeft(Val pointer, Val count) const { return advance(pointer, count, microkernel_.leftKind()); }

  /// A widely dilated window has many taps that are in the padding for a whole tile.
  void addRunUnlessPadding(const RegisterBlock& sums, Val run, const Range& elements) {
    if (!form_.masked || form_.singleElements) return addRun(sums, run, elements);
    const Val skipped = (elements.end - elements.begin) * form_.width;
    code_.when(
        equal(integerAt(tile_.runMasks, run) & ((1 << windows_.size()) - 1), 0),
        [&] { weights_.set(advance(weights_.get(), skipped, microkernel_.rightKind())); },
        [&] { addRun(sums, run, elements); });
  }

  void addRun(const RegisterBlock& sums, Val run, const Range& elements) {
    const Val offset = integerAt(tile_.runOffsets, run);
    const Val mask = form_.masked ? integerAt(tile_.runMasks, run) : Val();
    std::vector<Val> starts;
    for (size_t row = 0; row < windows_.size(); ++row) {
      const Val start = advanceLeft(windows_[row], offset);
      starts.push_back(form_.masked ? select(equal(mask & (1 << row), 0), tile_.zeros, start) : start);
    }
    const int atOnce = takesPairs(sums) ? 2 : 1;
    auto step = [&](Val element) {
      const Val weights = weights_.get();
      auto leftOf = [&](int row) { return advanceLeft(starts[row], element); };
      weights_.set(advance(weights, form_.width * atOnce, microkernel_.rightKind()));
      atOnce == 2
          ? sums.matrixStep(zipLeft(static_cast<int>(starts.size()), leftOf), weights, form_.width, form_.isZipped)
          : sums.step(sums.loadRight(weights, 0), leftOf);
    };
    if (form_.singleElements) {
      fetchListed();
      return step(0);
    }
    code_.loop(elements.begin, elements.end, form_.steps, [&](Val element) {
      for (int k = 0; k < form_.steps; k += atOnce) {
        if (k % stepsPerFetchOf(form_) == 0) {
          fetchWeights();
          fetchListed();
        }
        step(element + k);
      }
    });
  }

  void fetchWeights() {
    const int steps = stepsPerFetchOf(form_);
    prefetch(fetch_.get(), true);
    if (steps > 1) {
      code_.when(tile_.fetchStep * steps > kCacheLineBytes, [&] {  // there are few tiles to share the fetching
        for (int k = 1; k < steps; ++k) prefetch(advance(fetch_.get(), tile_.fetchStep * k, Kind::I8), true);
      });
    }
    fetch_.set(advance(fetch_.get(), tile_.fetchStep * steps, Kind::I8));
  }

  void fetchListed() {
    prefetch(load(fetchList_.get(), Kind::Pointer), false);
    fetchList_.set(advance(fetchList_.get(), 1, Kind::Pointer));
  }

  Code& code_;
  const Microkernel& microkernel_;
  const WindowTile& tile_;
  const WindowTileForm& form_;
  int lanes_;
  Variable weights_;
  Variable fetch_;
  Variable fetchList_;
  std::vector<Val> windows_;
};

std::string functionNameOf(const Microkernel& microkernel, const WindowTileForm& form, const std::string& size) {
  return fmt::format("windows_{}_{}_of_{}_steps{}{}{}{}{}{}", microkernel.name, size, form.width, form.steps,
                     form.masked ? "_masked" : "", form.singleElements ? "_single" : "", form.isOneRun ? "_run" : "",
                     form.isOneChain ? "_chain" : "", form.isZipped ? "_zipped" : "");
}

void multiplyRegisterBlocks(Evaluator& e, const Microkernel& microkernel, WindowTile tile, const WindowTileForm& form,
                            Val rows) {
  Code& code = e.code();
  tile.halves = {};
  // Short windows feel each argument.
  if (form.isOneChain) tile.chainRuns = tile.chainLength = {};
  if (form.isOneRun) tile.chainRuns = {};
  if (!form.masked) tile.runMasks = tile.zeros = {};
  const int lanes = microkernel.lanesOn(e.processor());
  const int vectors = static_cast<int>((form.columns + lanes - 1) / lanes);
  const int blockVectors = microkernel.accumulatorsOn(e.processor()) / form.rows;
  const int blocks = (vectors + blockVectors - 1) / blockVectors;
  auto multiplyBlock = [&](Val number, int width) {
    WindowTile part = tile;
    part.weights = advance(tile.weights, number * (blockVectors * lanes), microkernel.rightKind());
    part.sums = advance(tile.sums, number * (blockVectors * lanes), microkernel.sumKind());
    part.fetchStep = ceilDiv(tile.fetchStep.as(code, Kind::I64), blocks);
    part.fetch = advance(tile.fetch, number * part.fetchStep * tile.runs * tile.length, Kind::I8);
    if (stepsPerFetchOf(form) > 1) {  // the register blocks share the list
      const Val listed = divideUnsigned(tile.runs * tile.length, std::max(blocks, stepsPerFetchOf(form)));
      part.fetchList = advance(tile.fetchList, number * listed, Kind::Pointer);
    }
    // Tiles share their rows evenly, so two sizes are enough.
    code.choose(rows, form.rows - 1, form.rows, [&](int count) {
      callShared(code, functionNameOf(microkernel, form, fmt::format("{}x{}", count, width)), std::tuple(part),
                 [&](const WindowTile& given) { WindowBlockFunction(e, microkernel, given, form).emit(count, width); });
    });
  };
  if (vectors >= blockVectors) {
    code.loop(code.integer(vectors / blockVectors), [&](Val number) { multiplyBlock(number, blockVectors); });
  }
  if (vectors % blockVectors != 0) multiplyBlock(code.integer(vectors / blockVectors), vectors % blockVectors);
}

/// A half of the split windows is the image of a tile with one run.
void multiplyWindowsInPasses(Evaluator& e, const Microkernel& microkernel, const WindowTile& tile,
                             const WindowTileForm& form, int rows) {
  Code& code = e.code();
  const Val depth = tile.runs * tile.length;
  auto forRuns = [&](const auto& body) {
    code.loop(code.integer(rows), [&](Val row) {
      const Val window = advance(tile.image, integerAt(tile.rowOffsets, row), Kind::I32);
      code.loop(tile.runs, [&](Val run) {
        const Val start = advance(window, integerAt(tile.runOffsets, run), Kind::I32);
        const Val isOutside = equal((integerAt(tile.runMasks, run) >> row) & 1, 0);
        body({row, run * tile.length, select(isOutside, tile.zeros, start), tile.length});
      });
    });
  };
  auto multiplyWhole = [&] { multiplyRegisterBlocks(e, microkernel, tile, form, code.integer(rows)); };
  auto multiplyHalf = [&](int pass, Val left) {
    WindowTile half = tile;
    half.image = left;
    half.rowOffsets = half.runOffsets = tile.halves;  // the first offset is 0
    store(half.rowOffsets, code.laneNumbers(kMostWindowRows, Kind::I64) * (depth * 2));
    half.runs = code.integer(1);
    half.length = depth;
    half.accumulates = tile.accumulates | pass;
    half.fetchStep = ceilDiv(tile.fetchStep, 2);
    half.fetch = advance(tile.fetch, depth * half.fetchStep * pass, Kind::I8);
    WindowTileForm unmasked = form;
    unmasked.masked = false;
    multiplyRegisterBlocks(e, microkernel.halves[pass], half, unmasked, code.integer(rows));
  };
  emitBytePasses(code, e.processor().lanes,
                 {forRuns, depth, advance(tile.halves, kMostWindowRows, Kind::I64), multiplyWhole, multiplyHalf});
}

}  // namespace

int stepsOf(const Microkernel& microkernel, const Processor& processor, Dim length) {
  if (microkernel.splitsTileOn(processor) && floorMod(length, tuning::kStepsPerFetch) == 0)
    return tuning::kStepsPerFetch;
  return floorMod(length, 2) == 0 ? 2 : 1;
}

int tileRowsOf(const Microkernel& microkernel, const Processor& processor, int64_t panelWidth) {
  // A narrow panel leaves registers for more rows.
  const bool hasRoom = panelWidth <= 2 * microkernel.lanesOn(processor) && !microkernel.splitsTileOn(processor);
  return hasRoom ? kMostWindowRows : microkernel.tile.rows;
}

void multiplyWindowTile(Evaluator& e, const WindowTile& tile, const WindowTileForm& form, Val rows) {
  if (form.isZipped)
    return multiplyRegisterBlocks(e, *matrixMicrokernelOf(*e.processor().isa, form.types), tile, form, rows);
  withMicrokernel(e, form.types, !form.singleElements, [&](const Microkernel& microkernel) {
    if (microkernel.halves.empty()) return multiplyRegisterBlocks(e, microkernel, tile, form, rows);
    e.code().choose(rows, form.rows - 1, form.rows, [&](int count) {
      callShared(e.code(), functionNameOf(microkernel, form, fmt::format("{}_by_{}", count, form.columns)),
                 std::tuple(tile),
                 [&](const WindowTile& given) { multiplyWindowsInPasses(e, microkernel, given, form, count); });
    });
  });
}

}  // namespace vmx::compiler
