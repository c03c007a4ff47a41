#include "compiler/cpu/byte_passes.h"

#include "compiler/cpu/shares.h"

namespace vmx::compiler {
namespace {

constexpr int32_t kEvenBytes = 0x00FF00FF;

/// Gives `body` the even and the odd bytes of a run's words, as pairs of int16: by vectors, and then one by one.
void forHalves(Code& code, int lanes, const ByteRun& run, const std::function<void(Val, Val, Val)>& body) {
  auto over = [&](Val first, Val end, int width) {
    code.loop(first, end, width, [&](Val at) {
      const Val words = load(advanceFloats(run.words, at), Kind::I32, width);
      body(at, words & kEvenBytes, shiftRightUnsigned(words, 8) & kEvenBytes);
    });
  };
  over(0, run.count & -lanes, lanes);
  over(run.count & -lanes, run.count, 1);
}

}  // namespace

bool takesBytePasses(Factors factors, const CpuTarget& target) {
  return factors == Factors::Bytes && target.hasNarrowTiles();
}

void emitBytePasses(Code& code, int lanes, const BytePasses& passes) {
  const Variable carries(splat(code.integer(0, Kind::I32), lanes));
  passes.forRuns([&](const ByteRun& run) {
    // With 255 more, a pair of over 256 carries into bit 9 of its int16.
    forHalves(code, lanes, run,
              [&](Val, Val even, Val odd) { carries.set(carries.get() | (even + odd + kEvenBytes)); });
  });
  code.when(equal(laneBits(~equal(carries.get() & 0x02000200, 0)), 0), passes.multiplyWhole, [&] {
    passes.forRuns([&](const ByteRun& run) {
      const Val place = advanceFloats(passes.halves, run.row * passes.depth * 2 + run.first);
      forHalves(code, lanes, run, [&](Val at, Val even, Val odd) {
        store(advanceFloats(place, at), even);
        store(advanceFloats(place, passes.depth + at), odd);
      });
    });
    passes.multiplyHalf(Factors::EvenBytes, 0, passes.halves);
    passes.multiplyHalf(Factors::OddBytes, 1, advanceFloats(passes.halves, passes.depth));
  });
}

}  // namespace vmx::compiler
