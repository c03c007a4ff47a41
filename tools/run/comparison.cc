#include "tools/run/comparison.h"

#include <algorithm>
#include <cmath>

#include "format/disassembler.h"
#include "tools/command.h"
#include "tools/run/npy.h"
#include "tools/run/signature.h"

namespace vmx::tools {

std::vector<Array> readExpected(const vmx_function_info& function, const std::filesystem::path& path) {
  const Signature outputs = outputsOf(function);
  std::vector<Array> expected(outputs.size());
  for (StoredArray& stored : readArrays(path)) {
    if (const std::optional<size_t> index = findByKey(outputs, stored.key.empty() ? "arr_0" : stored.key, "output")) {
      expected[*index] = std::move(stored).interpretedAs(dtypeFrom(outputs[*index]->dtype));
    } else if (!findByKey(inputsOf(function), stored.key, "input")) {
      throw UsageError("'{}' holds '{}', but the model has no such output; it has {}", path.string(), stored.key,
                       listNames(outputs));
    }
  }
  if (std::ranges::all_of(expected, [](const Array& array) { return array.dtype == DType::None; })) {
    throw UsageError("'{}' holds none of the outputs {}", path.string(), listNames(outputs));
  }
  return expected;
}

Comparison compare(const std::string& name, const Array& actual, const Array& expected, Tolerance tolerance) {
  Comparison result{.output = name};
  if (actual.shape != expected.shape || isFloat(actual.dtype) != isFloat(expected.dtype)) {
    result.verdict = fmt::format("is {}, but {} was expected", actual.describe(), expected.describe());
    return result;
  }
  if (!isFloat(actual.dtype)) tolerance = {0, 0};

  const size_t count = actual.count();
  size_t wrong = 0;
  size_t firstWrong = 0;
  for (size_t i = 0; i < count; ++i) {
    const Number got = actual.get(i);
    const Number wanted = expected.get(i);
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    const bool isFinite = std::isfinite(got) && std::isfinite(wanted);
    const double error = isFinite ? static_cast<double>(std::abs(got - wanted)) : HUGE_VAL;
    result.largestError = std::max(result.largestError, error);
    if (isFinite && error <= tolerance.absolute + tolerance.relative * std::abs(wanted)) continue;
    if (wrong++ == 0) firstWrong = i;
  }
  result.matches = wrong == 0;
  result.verdict =
      result.matches
          ? fmt::format("matches; the largest error is {:.3g}", result.largestError)
          : fmt::format("differs in {} of {} elements, by up to {:.3g}; element {} is {:.9g}, not {:.9g}", wrong, count,
                        result.largestError, firstWrong, actual.get(firstWrong), expected.get(firstWrong));
  return result;
}

}  // namespace vmx::tools
