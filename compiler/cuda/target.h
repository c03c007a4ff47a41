#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/precision.h"
#include "compiler/target/target.h"

namespace vmx::compiler {

/// Whether it is "cuda", "ptx" or a card's.
bool namesCuda(const std::string& target);

std::unique_ptr<Target> makeCudaTarget(const std::vector<std::string>& targets, Precision precision,
                                       WeightFormat weights);

}  // namespace vmx::compiler
