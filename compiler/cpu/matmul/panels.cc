#include "compiler/cpu/matmul/panels.h"

#include "compiler/cpu/prefetch.h"
#include "compiler/cpu/shared_function.h"
#include "compiler/cpu/transpose.h"

namespace vmx::compiler {
namespace {

/// Writes a square of `lanes` rows that lie one after another to a panel, transposed.
void transposeSquare(Code& code, Kind kind, int lanes, Val square, Val panel, int64_t width) {
  const std::string name = fmt::format("transpose_{}_into_{}", static_cast<int>(kind), width);
  callShared(code, name, std::tuple(square, panel), [&](Val from, Val to) {
    std::vector<Val> vectors;
    for (int i = 0; i < lanes; ++i) vectors.push_back(load(advance(from, i * lanes, kind), kind, lanes));
    transposeVectors(vectors);
    for (int i = 0; i < lanes; ++i) store(advance(to, i * width, kind), vectors[i]);
  });
}

}  // namespace

void packPanel(Evaluator& e, Expr element, const Evaluator::Span& rows, const Evaluator::Span& columns, Val panel,
               int64_t width) {
  Code& code = e.code();
  const int lanes = e.processor().lanes;
  const Kind kind = registerKindOf(element->dtype);
  auto place = [&](Val row, Val column) {
    return advance(panel, (row - rows.begin) * width + (column - columns.begin), kind);
  };
  auto vector = [&] { return splat(e.maskedOr(e(element), 0), lanes); };

  if (contiguousLoads(element, columns.position) >= contiguousLoads(element, rows.position)) {
    code.loop(rows.begin, rows.end, 1, [&](Val row) {
      e.at(rows.position, row,
           [&] { e.forLanes(columns, {element}, [&](Val column) { store(place(row, column), vector()); }); });
    });
    return;
  }
  const Val square = code.stack(lanes * lanes * bytesOf(kind));
  code.loop(columns.begin, columns.end, lanes, [&](Val column) {
    e.forLanes(rows, {}, [&](Val row) {
      code.loop(lanes, [&](Val i) {
        e.at(columns.position, min(column + i, columns.end - 1),
             [&] { store(advance(square, i * lanes, kind), vector()); });
      });
      transposeSquare(code, kind, lanes, square, place(row, column), width);
    });
  });
}

Val brainFloatsOf(Evaluator& e, Val value) {
  return encode(fitTo(splat(e.maskedOr(value, 0), e.processor().lanes), DType::BF16), DType::BF16);
}

void packPairs(Evaluator& e, Expr element, const Evaluator::Span& rows, const Evaluator::Span& columns, Val panel,
               int64_t width) {
  Code& code = e.code();
  const int lanes = e.processor().lanes;
  const Val end = rows.end;
  auto place = [&](Val row, Val column) {
    return advance(panel, divideUnsigned(row - rows.begin, 2) * width + (column - columns.begin), Kind::I32);
  };

  if (contiguousLoads(element, columns.position) >= contiguousLoads(element, rows.position)) {
    code.loop(rows.begin, end, 2, [&](Val row) {
      e.forLanes(columns, {}, [&](Val column) {
        auto bitsAt = [&](Val at) {
          Val bits;
          e.at(rows.position, at, [&] { bits = convert(brainFloatsOf(e, e(element)), Kind::I32, true); });
          return bits;
        };
        store(place(row, column), bitsAt(row) | select(row + 1 < end, bitsAt(min(row + 1, end - 1)) << 16, 0));
      });
    });
    return;
  }
  const Val square = code.stack(lanes * lanes * bytesOf(Kind::I32));
  code.loop(columns.begin, columns.end, lanes, [&](Val column) {
    code.loop(rows.begin, end, 2 * lanes, [&](Val first) {
      code.loop(lanes, [&](Val i) {
        const Val line = advance(square, i * lanes, Kind::I32);
        e.at(columns.position, min(column + i, columns.end - 1), [&] {
          e.forLanes({rows.position, rows.extent, first, min(first + 2 * lanes, end)}, {},
                     [&](Val row) { store(advance(line, row - first, Kind::I16), brainFloatsOf(e, e(element))); });
        });
      });
      transposeSquare(code, Kind::I32, lanes, square, place(first, column), width);
    });
  });
}

void storeSums(Evaluator& e, const MatMulSpec& matmul, const Microkernel& microkernel, Val sums, const Share& rows,
               Val panel) {
  const int64_t width = microkernel.tile.columns;
  const Kind kind = microkernel.sumKind();
  const Val first = panel * width;
  const Evaluator::Span columns = {matmul.columnPosition(), matmul.columns, first,
                                   min(first + width, e(matmul.columns))};
  e.code().loop(rows.count, [&](Val row) {
    e.at(matmul.rowPosition(), rows.first + row, [&] {
      e.forLanes(columns, {matmul.store.value}, [&](Val column) {
        const Val place = advance(sums, row * width + (column - first), kind);
        e.withResult(load(place, kind, e.processor().lanes), [&] { e.store(matmul.store); });
      });
    });
  });
}

Stream streamPanels(Evaluator& e, const MatMulSpec& matmul, Dim panelBytes, int64_t fewRows) {
  auto panelAt = [&](Val item) { return advance(e.buffer(matmul.packedBuffer), item * e(panelBytes), Kind::I8); };
  const Stream stream = {panelAt(e.endOfItems()), e(e.scope().machineSize(MachineSize::Streams))};
  e.code().when(e(matmul.rows) <= fewRows, [&] { stream.start(panelAt(e.firstItem())); });
  return stream;
}

OperandTypes operandTypesOf(const MatMulSpec& matmul) {
  OperandTypes types = operandTypesFor(matmul.leftType);
  if (matmul.right == nullptr && matmul.panels.bits == 0) types.right = matmul.panels.dtype;
  return types;
}

}  // namespace vmx::compiler
