#pragma once

#include <string>
#include <vector>

namespace vmx::capi {

/// Pointers into `strings`.
inline std::vector<const char*> cStringsOf(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& string : strings) pointers.push_back(string.c_str());
  return pointers;
}

}  // namespace vmx::capi
