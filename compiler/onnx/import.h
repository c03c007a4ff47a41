#pragma once

#include "compiler/ir/signature.h"
#include "compiler/options.h"

namespace vmx::compiler {

struct ImportedModel {
  Signature signature;
  fb::MetadataT metadata;
};

/// Fills an empty graph with a model's main function.
ImportedModel importModel(const ModelSource& source, const CompileOptions& options, Graph& graph);

}  // namespace vmx::compiler
