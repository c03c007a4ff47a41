#include "compiler/cpu/conv/pipelines.h"

#include <algorithm>

#include "compiler/cpu/loops/nest_forms.h"
#include "compiler/cpu/tuning.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

bool hasFewWeights(const ConvSpec& conv) {
  return conv.groups == 1 && operandTypesFor(conv.operandType).sum == DType::F32 &&
         provablyAtMost(conv.depth() * conv.features, tuning::kMostPipelinedWeights);
}

bool fillsInOrder(const Store& store, DType dtype, const Shape& loops, ShapeScope& scope) {
  return store.value->dtype == dtype && store.offset == flatten(scope.indices(loops), loops);
}

int countLoads(Expr root, int buffer) {
  int count = 0;
  forEachNode(root, [&](Expr node) { count += node->kind == ExprKind::Load && node->slot == buffer ? 1 : 0; });
  return count;
}

bool feedsWindow(const ConvSpec& conv, const NestSpec& nest, int buffer, ShapeScope& scope) {
  const Shape loops = join(join(Shape{conv.batch}, conv.outputs), Shape{1, conv.features});
  const std::optional<WindowNest> window = asWindowNest(nest);
  // A convolution that Winograd's algorithms could serve has enough work to be better off with them.
  return hasFewWeights(conv) && (elementCount(conv.taps) == 1 || conv.strides != Shape(conv.rank(), 1)) &&
         fillsInOrder(conv.store, DType::F32, loops, scope) && window && window->sample->slot == buffer &&
         countLoads(nest.store.value, buffer) == 1 && reachOf(nest, *window);
}

bool feedsPointwise(const NestSpec& nest, const ConvSpec& conv, int buffer, ShapeScope& scope) {
  const Shape image = join(join(Shape{conv.batch}, conv.sizes), Shape{conv.channels});
  const Index at = scope.indices(image);
  Dim offset = conv.imageOffset;
  for (size_t axis = 0; axis < at.size(); ++axis) offset = offset + at[axis] * conv.imageStrides[axis];
  const Shape ones(conv.rank(), 1);
  return hasFewWeights(conv) && conv.taps == ones && conv.strides == ones && conv.before == Shape(conv.rank(), 0) &&
         conv.outputs == conv.sizes && offset == flatten(at, image) && conv.imageBuffer == buffer &&
         conv.weightsBuffer != buffer && countLoads(conv.store.value, buffer) == 0 && asWindowNest(nest) &&
         fillsInOrder(nest.store, conv.operandType, nest.loops, scope) &&
         floorMod(elementCount(slice(nest.loops, -2)) * bytesOf(conv.operandType), sizeof(float)) == 0;
}

}  // namespace

bool canBePiped(const Launch& producer, const Launch& consumer) {
  const auto shared = std::ranges::find(consumer.buffers, producer.buffers[0]);
  if (shared == consumer.buffers.end() || shared == consumer.buffers.begin()) return false;
  if (!producer.faults.empty() || !consumer.faults.empty()) return false;
  const auto buffer = static_cast<int>(shared - consumer.buffers.begin());
  ShapeScope& scope = shared->graph().scope();
  return std::visit(
      Overloaded{[&](const ConvSpec& conv, const NestSpec& nest) { return feedsWindow(conv, nest, buffer, scope); },
                 [&](const NestSpec& nest, const ConvSpec& conv) { return feedsPointwise(nest, conv, buffer, scope); },
                 [](const auto&, const auto&) { return false; }},
      producer.spec, consumer.spec);
}

}  // namespace vmx::compiler
