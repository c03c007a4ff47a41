#include "vm/operator.h"

#include <fmt/core.h>

#include "format/disassembler.h"

namespace vmx {

std::string describeUse(const fb::ExternalT& use) {
  return fmt::format("node '{}' ({})", use.node, operatorName(use.domain, use.name));
}

}  // namespace vmx
