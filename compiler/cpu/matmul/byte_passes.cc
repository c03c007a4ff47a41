#include "compiler/cpu/matmul/byte_passes.h"

namespace vmx::compiler {
namespace {

constexpr int32_t kEvenBytes = 0x00FF00FF;

Val advanceWords(Val pointer, Val count) { return advance(pointer, count, Kind::I32); }

/// Gives `body` the even and the odd bytes of a run's words, as pairs of int16: by vectors, and then one by one.
void forHalves(Code& code, int lanes, const ByteRun& run, const std::function<void(Val, Val, Val)>& body) {
  auto over = [&](Val first, Val end, int width) {
    code.loop(first, end, width, [&](Val at) {
      const Val words = load(advanceWords(run.words, at), Kind::I32, width);
      body(at, words & kEvenBytes, shiftRightUnsigned(words, 8) & kEvenBytes);
    });
  };
  over(0, run.count & -lanes, lanes);
  over(run.count & -lanes, run.count, 1);
}

}  // namespace

void emitBytePasses(Code& code, int lanes, const BytePasses& passes) {
  const Variable carries(splat(code.integer(0, Kind::I32), lanes));
  passes.forRuns([&](const ByteRun& run) {
    // With 255 more, a pair of over 256 carries into bit 9 of its int16.
    forHalves(code, lanes, run,
              [&](Val, Val even, Val odd) { carries.set(carries.get() | (even + odd + kEvenBytes)); });
  });
  code.when(equal(laneBits(~equal(carries.get() & 0x02000200, 0)), 0), passes.multiplyWhole, [&] {
    passes.forRuns([&](const ByteRun& run) {
      const Val place = advanceWords(passes.halves, run.row * passes.depth * 2 + run.first);
      forHalves(code, lanes, run, [&](Val at, Val even, Val odd) {
        store(advanceWords(place, at), even);
        store(advanceWords(place, passes.depth + at), odd);
      });
    });
    passes.multiplyHalf(0, passes.halves);
    passes.multiplyHalf(1, advanceWords(passes.halves, passes.depth));
  });
}

}  // namespace vmx::compiler
