#include "compiler/onnx/ops/ml/lookup.h"

#include <bit>
#include <map>

#include "compiler/ir/selection.h"

namespace vmx::compiler {
namespace {

/// `positions` are in range.
Value at(Value table, Value positions) { return gather(table, positions.shape(), {0}, {0}, {positions}); }

}  // namespace

// A binary search without branches, over a table that is padded to a power of two.
Value positionsAmong(const Node& node, Value keys, Value x) {
  auto ordered = [](Value numbers) { return cast(isFloat(numbers.dtype()) ? sortKeys(numbers) : numbers, DType::I64); };
  const bool isReal = isFloat(keys.dtype()) || isFloat(x.dtype());
  const DType common = !isReal ? DType::I64 : keys.dtype() == x.dtype() ? x.dtype() : DType::F64;
  std::map<int64_t, int64_t> places;
  int64_t count = 0;
  for (const int64_t key : node.contentsOf<int64_t>(ordered(cast(keys, common)))) places[key] = count++;
  x = ordered(cast(x, common));
  if (places.empty()) return fullLike(x, 0);

  const size_t padded = std::bit_ceil(places.size());
  std::vector<int64_t> sorted;
  std::vector<int64_t> positions;
  for (const auto& [key, position] : places) {
    sorted.push_back(key);
    positions.push_back(position);
  }
  sorted.resize(padded, sorted.back());
  positions.resize(padded, positions.back());
  const Value table = vectorOf(node.graph(), DType::I64, std::move(sorted));
  Value low = fullLike(x, 0);
  for (size_t step = padded / 2; step > 0; step /= 2) {
    const Value middle = low + static_cast<double>(step);
    low = where(at(table, middle) <= x, middle, low);
  }
  return where(equal(at(table, low), x), at(vectorOf(node.graph(), DType::I64, std::move(positions)), low),
               static_cast<double>(count));
}

}  // namespace vmx::compiler
