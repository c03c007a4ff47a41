#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "compiler/shape/proof.h"
#include "compiler/shape/scope.h"

namespace vmx::compiler {
namespace {

class ShapeTest : public testing::Test {
 protected:
  ShapeScope scope;
  Dim batch = scope.newSymbol({.name = "batch", .isInput = true});
  Dim seq = scope.newSymbol({.name = "seq", .isInput = true});
};

TEST_F(ShapeTest, EqualPolynomialsAreOneExpression) {
  EXPECT_EQ((batch + seq) * (batch - seq), batch * batch - seq * seq);
  EXPECT_EQ(toString((seq + 1) * 2 - batch), "-batch + 2 * seq + 2");
}

TEST_F(ShapeTest, DividesBySymbols) {
  EXPECT_EQ(floorDiv(batch * seq * 768, batch * seq * 64), 12);
  EXPECT_EQ(floorDiv(batch * (seq + 1), seq + 1), batch);
  EXPECT_EQ(toString(floorDiv(floorDiv(seq + 1, 2) + 1, 2)), "(seq + 3) // 4");
}

TEST_F(ShapeTest, ReshapesOfIndicesCancel) {
  const Shape heads = {batch, seq, 12, 64};
  const Shape rows = {batch * seq, 768};
  const Index at = scope.indices(heads);
  EXPECT_EQ(reshapeIndex(reshapeIndex(at, heads, rows), rows, heads), at);
  EXPECT_EQ(unflatten(flatten(at, heads), heads), at);
}

TEST_F(ShapeTest, LearnsRangesAndEqualities) {
  const Dim capped = min(seq, 512);
  EXPECT_FALSE(provablyEqual(capped, seq));
  scope.assume(isAtMost(seq, 512), "too long");
  EXPECT_TRUE(provablyEqual(capped, seq));
  scope.assume(isEqual(batch, 12), "not 12");
  EXPECT_EQ(simplify(batch * seq), seq * 12);
}

TEST_F(ShapeTest, RefusesOverflow) { EXPECT_THROW(seq * (int64_t{1} << 40) * (int64_t{1} << 40), SizeOverflow); }

/// A random expression, with its value worked out directly.
class RandomExpression {
 public:
  explicit RandomExpression(unsigned seed) : random_(seed) {
    for (int i = 0; i < 3; ++i) leaves_.emplace_back(scope_.newSymbol({}), below(7));
    for (int position = 0; position < 3; ++position) {
      const auto [symbol, value] = leaves_[position];
      if (value > 0) leaves_.emplace_back(scope_.index(position, symbol), below(value));
    }
    leaves_.emplace_back(scope_.index(3, 4), below(4));
  }

  std::pair<Dim, int64_t> make(int depth) {
    if (depth == 0) {
      const int64_t number = below(13) - 4;
      return below(3) == 0 ? std::pair<Dim, int64_t>(number, number) : leaves_[below(std::ssize(leaves_))];
    }
    const auto [a, x] = make(depth - 1);
    const auto [b, y] = make(static_cast<int>(below(depth)));
    switch (below(10)) {
      case 0: return {a - b, x - y};
      case 1: return {a * b, x * y};
      case 2: return {min(a, b), std::min(x, y)};
      case 3: return {max(a, b), std::max(x, y)};
      case 4: return {select(isLess(a, b), b, a + 1), x < y ? y : x + 1};
      case 5: return {isEqual(a, b), x == y ? 1 : 0};
      case 6:
      case 7:
        if (y != 0) return {floorDiv(a, b), floorDiv(x, y).constant()};
        [[fallthrough]];
      default: return {a + b, x + y};
    }
  }

  int64_t valueOf(Dim dim) const {
    return substitute(dim,
                      [&](const DimNode& leaf) {
                        return Dim(std::ranges::find(leaves_, Dim(leaf), &std::pair<Dim, int64_t>::first)->second);
                      })
        .constant();
  }

 private:
  int64_t below(int64_t end) { return static_cast<int64_t>(random_() % end); }

  std::mt19937 random_;
  ShapeScope scope_;
  std::vector<std::pair<Dim, int64_t>> leaves_;
};

TEST(SimplifierTest, AgreesWithDirectEvaluation) {
  for (unsigned seed = 0; seed < 20000; ++seed) {
    RandomExpression expression(seed);
    const auto [dim, value] = expression.make(4);
    ASSERT_EQ(expression.valueOf(dim), value) << "seed " << seed << ": " << toString(dim);
    ASSERT_TRUE(value >= 0 || !provablyNonNegative(dim)) << "seed " << seed << ": " << toString(dim);
  }
}

}  // namespace
}  // namespace vmx::compiler
