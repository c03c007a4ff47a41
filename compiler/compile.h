#pragma once

#include <filesystem>

#include "compiler/options.h"
#include "format/resident_program.h"

namespace vmx {

// Both throw UserError or InternalError, and may be called from several threads at once.

/// Compiles models into the functions of a .vmx file, which appears whole or not at all.
void compileToFile(std::span<const ModelSource> models, const CompileOptions& options,
                   const std::filesystem::path& output);

/// Compiles a model for this CPU or for CUDA, without writing a file. The program keeps no hold on the model's files.
ResidentProgram compileInProcess(const ModelSource& model, const CompileOptions& options);

}  // namespace vmx
