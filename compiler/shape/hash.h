#pragma once

#include <cstddef>

namespace vmx::compiler {

/// For the tables that intern expressions and ops.
inline void mixInto(size_t& hash, size_t value) { hash = (hash ^ value) * 0x9E3779B97F4A7C15 + (hash >> 32); }

}  // namespace vmx::compiler
