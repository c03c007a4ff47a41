// With the channels last, a group's elements are scattered. So each channel is summed over the pixels, which runs along
// memory, and the groups are made from those few sums.

#include "compiler/target/group_norms.h"

#include <algorithm>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/views.h"

namespace vmx::compiler {
namespace {

bool isSameAlongRows(Value value) { return (varyingAxes(value) & indexBit(value.rank() - 1)) == 0; }

/// The norm from which `rows` follows by steps whose other operands are the same along a row.
Value normBehind(Value rows) {
  while (rows.op().is<op::Map>()) {
    const std::vector<Value>& operands = rows.op().operands;
    if (std::ssize(operands) - std::ranges::count_if(operands, isSameAlongRows) != 1) return {};
    rows = *std::ranges::find_if_not(operands, isSameAlongRows);
  }
  return rows.op().is<op::Normalize>() ? rows : Value();
}

/// [batch, groups] repeated over the channels of each group, ready to meet an image with its channels last.
Value overChannels(Value ofGroups, Value image) {
  const Dim members = floorDiv(image.size(-1), ofGroups.size(1));
  const Value ofChannels = reindex(ofGroups, {image.size(0), image.size(-1)},
                                   [&](const Index& at) { return Index{at[0], floorDiv(at[1], members)}; });
  const bool isPlain = members == 1 || varyingAxes(ofChannels) == 0;
  return unsqueeze(isPlain ? ofChannels : map(ScalarOp::Copy, {ofChannels}), axesFrom(1, image.rank() - 1));
}

Value meanOfGroups(Value image, Dim groups) {
  const Dim members = floorDiv(image.size(-1), groups);
  const Dim pixels = elementCount(slice(image.shape(), 1, -1));
  const Value ofChannels = sum(reshape(image, {image.size(0), pixels, image.size(-1)}), {1}, false);
  const Value totals = sum(reshape(ofChannels, {image.size(0), groups, members}), {2}, false);
  return totals / fromSize(image.graph(), pixels * members, image.dtype());
}

Value normalizedByGroups(Value image, Dim groups, const op::Normalize& norm) {
  const Value average =
      norm.centered ? overChannels(meanOfGroups(image, groups), image) : scalar(image.graph(), image.dtype(), 0);
  const Value variance = meanOfGroups(map(ScalarOp::SquaredDifference, image, average), groups);
  return (image - average) * overChannels(1 / sqrt(variance + norm.epsilon), image);
}

}  // namespace

Value imageOfGroupNorm(const Op& reshape) {
  const Value rows = reshape.operands[0];
  const Value norm = rows.rank() == 3 ? normBehind(rows) : Value();
  if (!norm) return {};
  const Value image = norm.operand(0).op().is<op::Reshape>() ? norm.operand(0).operand(0) : Value();
  if (!image || image.rank() < 3 || image.shape() != reshape.result().shape()) return {};
  const Dim groups = rows.size(1);
  const bool fits =
      rows.size(0) == image.size(0) &&
      (groups == image.size(1) || (groups.isConstant() && groups != 0 && floorMod(image.size(1), groups) == 0));
  return fits ? image : Value();
}

Value groupNormChannelsLast(const Op& reshape, Value image, const Rewriter& rewriter) {
  const std::function<Value(Value)> inImage = [&](Value rows) {
    if (const auto* norm = rows.madeBy<op::Normalize>()) return normalizedByGroups(image, rows.size(1), *norm);
    std::vector<Value> operands;
    for (const Value operand : rows.op().operands) {
      operands.push_back(isSameAlongRows(operand)
                             ? broadcastTo(overChannels(pick(rewriter(operand), 2, 0), image), image.shape())
                             : inImage(operand));
    }
    return image.graph().add(rows.op().attributes, operands, {rows.dtype(), image.shape()});
  };
  return inImage(reshape.operands[0]);
}

}  // namespace vmx::compiler
