#include "tools/run/signature.h"

#include <fmt/core.h>

namespace vmx::tools {

std::optional<size_t> findByKey(Signature tensors, std::string_view key, std::string_view role) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (key == tensors[i]->name) return i;
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (key == fmt::format("{}_{}", role, i) || key == fmt::format("arr_{}", i)) return i;
  }
  return std::nullopt;
}

}  // namespace vmx::tools
