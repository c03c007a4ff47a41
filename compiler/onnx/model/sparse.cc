#include "compiler/onnx/model/sparse.h"

#include <algorithm>

#include "compiler/ir/constants.h"
#include "compiler/onnx/model/tensors.h"

namespace vmx::compiler {

Value importSparseTensor(Graph& graph, ModelFile& file, const onnx::SparseTensorProto& sparse) {
  constexpr int64_t kMostBytes = int64_t{1} << 32;
  const std::string what = fmt::format("the sparse tensor '{}'", sparse.values().name());
  const Value values = importTensor(graph, file, sparse.values());
  const Value indices = importTensor(graph, file, sparse.indices());
  const Shape shape(sparse.dims().begin(), sparse.dims().end());
  const int64_t count = values.count().constant();
  // An index is one offset, or else one position for each axis.
  const Shape extents = indices.rank() == 2 ? shape : Shape{elementCount(shape)};
  if (std::ranges::any_of(sparse.dims(), [](int64_t size) { return size < 0; }) || !isSigned(indices.dtype()) ||
      indices.count() != count * std::ssize(extents)) {
    graph.fail({"{} of shape {} has {} values, and indices of shape {}", what, shape, count, indices.shape()});
  }
  const int64_t width = bytesOf(values.dtype());
  const int64_t bytes = (elementCount(shape) * width).constant();
  if (bytes > kMostBytes) graph.fail({"{} would take {} bytes when dense", what, bytes}, ErrorKind::Unsupported);

  std::vector<std::byte> dense(bytes);
  size_t next = 0;
  for (int64_t i = 0; i < count; ++i) {
    int64_t offset = 0;
    for (const Dim extent : extents) {
      const int64_t at = integerAt(indices.madeBy<op::Constant>()->data, indices.dtype(), next++);
      if (at < 0 || at >= extent.constant()) graph.fail({"{} of shape {} has the index {}", what, shape, at});
      offset = offset * extent.constant() + at;
    }
    std::ranges::copy(values.madeBy<op::Constant>()->data.bytes.subspan(i * width, width), &dense[offset * width]);
  }
  return constant(graph, {values.dtype(), shape}, Blob::of(std::move(dense)));
}

}  // namespace vmx::compiler
