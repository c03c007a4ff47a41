#include "tools/run/generator.h"

#include <algorithm>
#include <array>
#include <random>
#include <set>

#include "tools/run/inputs.h"
#include "tools/run/signature.h"

namespace vmx::tools {
namespace {

using Sizes = std::map<std::string, int64_t>;

std::span<const vmx_dim> dimsOf(const vmx_tensor_info& tensor) { return {tensor.dims, tensor.rank}; }

Sizes knownSizes(Signature signature, const std::map<std::string, SizeRange>& dims, const std::vector<Array>& inputs) {
  std::set<std::string> names;
  Sizes sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t axis = 0; axis < signature[i]->rank; ++axis) {
      const std::string name = signature[i]->dims[axis].name;
      if (name.empty()) continue;
      names.insert(name);
      if (inputs[i].shape.size() == signature[i]->rank) sizes.try_emplace(name, inputs[i].shape[axis]);
    }
  }
  for (const auto& [name, range] : dims) {
    if (!names.contains(name)) {
      std::string list;
      for (const std::string& known : names) list += fmt::format("{}'{}'", list.empty() ? "" : ", ", known);
      throw UsageError("the inputs have no dimension '{}'; they have {}", name, list.empty() ? "no named one" : list);
    }
    if (const int64_t size = sizes.try_emplace(name, range.min).first->second; size != range.min) {
      throw UsageError("--dim '{}' is {}, but a given input has {}", name, range.min, size);
    }
  }
  return sizes;
}

std::vector<int64_t> chooseShape(const vmx_tensor_info& input, int64_t guess, Sizes& sizes) {
  std::vector<int64_t> shape;
  for (const vmx_dim& dim : dimsOf(input)) {
    const bool isBatch = shape.empty() && input.rank > 1;
    int64_t size = std::max(isBatch ? 1 : guess, dim.min);
    if (dim.max >= 0) size = std::min(size, dim.max);
    if (dim.size >= 0) size = dim.size;
    shape.push_back(*dim.name == '\0' ? size : sizes.try_emplace(dim.name, size).first->second);
  }
  return shape;
}

/// `sizes`, and then each way to make one that is not `known` the sum of two others, as the mask of a decoder is.
std::vector<Sizes> variantsOf(const Sizes& sizes, const Sizes& known) {
  constexpr size_t kMostNames = 8;
  std::vector<Sizes> variants = {sizes};
  if (sizes.size() > kMostNames) return variants;
  std::set<int64_t> sums;
  for (auto a = sizes.begin(); a != sizes.end(); ++a) {
    for (auto b = sizes.begin(); b != a; ++b) sums.insert(a->second + b->second);
  }
  for (const auto& [name, size] : sizes) {
    if (known.contains(name)) continue;
    for (const int64_t sum : sums) variants.emplace_back(sizes)[name] = sum;
  }
  return variants;
}

}  // namespace

bool isRefused(Context& context, const std::vector<View>& inputs) {
  try {
    context.dryRun(inputs);
    return false;
  } catch (const Error& error) {
    return error.code() == VMX_INVALID_ARGUMENT;
  }
}

std::vector<size_t> shapeMissingInputs(Context& context, const std::map<std::string, SizeRange>& dims,
                                       std::vector<Array>& inputs) {
  const Signature signature = inputsOf(context.function());
  const Sizes known = knownSizes(signature, dims, inputs);
  std::vector<size_t> missing;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype == DType::None) missing.push_back(i);
  }
  if (missing.empty()) return missing;

  const auto shapeAll = [&](int64_t guess, Sizes sizes) {
    for (const size_t i : missing) {
      inputs[i] = {dtypeFrom(signature[i]->dtype), chooseShape(*signature[i], guess, sizes)};
    }
    return sizes;
  };
  constexpr std::array kGuesses = {8, 32, 224, 12, 1};
  for (const int64_t guess : kGuesses) {
    for (const Sizes& sizes : variantsOf(shapeAll(guess, known), known)) {
      shapeAll(guess, sizes);
      if (!isRefused(context, viewsOf(inputs))) return missing;
    }
  }
  shapeAll(kGuesses[0], known);  // so that a model which takes none fails at the plainest
  return missing;
}

void generateElements(const vmx_tensor_info& input, uint64_t seed, Array& array) {
  std::mt19937_64 random(seed);
  const auto draw = [&]() -> Number {
    // Not the standard distributions, whose results differ between libraries.
    if (isFloat(array.dtype)) return static_cast<double>(random() >> 11) * 0x1p-52 - 1;
    return isInteger(array.dtype) && input.index_limit > 0 ? random() % input.index_limit : 1;
  };
  array.allocate();
  for (size_t i = 0, count = array.count(); i < count; ++i) {
    if (!array.set(i, draw())) array.set(i, 1);
  }
}

}  // namespace vmx::tools
