#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "format/vmx_generated.h"

namespace vmx {

/// Such as "float32[batch, 3, ?]".
std::string describeType(const fb::TensorT& tensor);

/// Such as "'ids', 'mask'", or "none".
std::string listNames(const auto& items) {
  std::string names;
  for (const auto& item : items) names.append(names.empty() ? "'" : ", '").append(item->name).append("'");
  return names.empty() ? "none" : names;
}

/// Such as "com.example.Keep".
std::string operatorName(std::string_view domain, std::string_view name);

/// The composites of a site and the first few of its nodes.
std::string describeSite(const std::vector<std::string>& composites, const std::vector<std::string>& nodes);

/// The bytecode of a function of a verified executable, one instruction to a line and safe to print.
std::string disassemble(const fb::ExecutableT& executable, const fb::FunctionT& function);

}  // namespace vmx
