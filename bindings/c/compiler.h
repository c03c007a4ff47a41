#pragma once

#include "bindings/c/options.h"
#include "bindings/compiler/entry.h"

namespace vmx::capi {

/// Opens the compiler library at the first call. Throws UserError if it is not installed.
const CompilerEntry& compiler();

/// Where that library lies. It is opened only if it is not beside this one.
std::filesystem::path compilerPath();

/// Compiles in memory, for the device of the options.
std::shared_ptr<const Program> compileAndLoad(const ModelSource& model, const vmx_options& options);
/// Whether the file needs no compiler.
bool isExecutable(const std::filesystem::path& path);

}  // namespace vmx::capi
