#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tools/run/array.h"

namespace vmx::tools {

struct Tolerance {
  double relative = 1e-4;
  double absolute = 1e-5;
};

struct Comparison {
  std::string output;
  bool matches = false;
  double largestError = 0;
  std::string verdict;
};

/// Reads --expect into the order of the function's outputs. One that the file lacks has the dtype None.
std::vector<Array> readExpected(const vmx_function_info& function, const std::filesystem::path& path);

/// Floats match within `absolute + relative * |expected|`, and NaN matches NaN. All else must be equal.
Comparison compare(const std::string& name, const Array& actual, const Array& expected, Tolerance tolerance);

}  // namespace vmx::tools
