#include "compiler/kernel/conv_lowering.h"

namespace vmx::compiler {

ConvSpec lowerConv(const Op& op, const op::Window& window, Store store, ElementReader& reader) {
  ShapeScope& scope = op.graph->scope();
  const Value image = op.operands[0];
  const Value weights = op.operands[1];
  const Dim groups = weights.size(0);
  const Address address = reader.fusion().firstOperandAt(op, scope.indices(image.shape()));
  ConvSpec spec = {.batch = image.size(0),
                   .sizes = slice(image.shape(), 1, -1),
                   .outputs = slice(op.result().shape(), 1, -1),
                   .taps = window.taps,
                   .strides = window.strides,
                   .dilations = window.dilations,
                   .before = window.before,
                   .groups = groups,
                   .channels = floorDiv(image.size(-1), groups),
                   .features = floorDiv(op.result().size(-1), groups),
                   .imageBuffer = reader.bufferOf(address.base),
                   .imageOffset = address.offset,
                   .weightsBuffer = reader.bufferOf(weights),
                   .panelWidth = weights.size(3).constant(),
                   .operandType = weights.dtype()};
  for (int axis = 0; axis < image.rank(); ++axis) {
    const Linear offset = linearIn(spec.imageOffset, axis).value();
    spec.imageOffset = offset.base;
    spec.imageStrides.push_back(offset.stride);
  }

  const int64_t depthGroup = depthGroupOf(op);
  for (Dim* count : {&spec.channels, &spec.imageOffset}) *count = floorDiv(*count, depthGroup);
  for (Dim& stride : std::span(spec.imageStrides).first(image.rank() - 1)) stride = floorDiv(stride, depthGroup);
  const Dim feature =
      scope.index(spec.groupPosition(), groups) * spec.features + scope.index(spec.featurePosition(), spec.features);
  auto splitFeatures = [&](Dim dim) { return substituteIndex(dim, image.rank() - 1, feature); };
  spec.store = {store.buffer, splitFeatures(store.offset), reader.pool().mapDims(store.value, splitFeatures)};
  reader.noteComposite("conv");
  return spec;
}

}  // namespace vmx::compiler
