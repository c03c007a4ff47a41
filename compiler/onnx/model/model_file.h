#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <map>
#include <memory>
#include <unordered_map>

#include "compiler/ir/blob.h"
#include "compiler/options.h"
#include "format/mapping.h"

namespace vmx::compiler {

/// A parsed ONNX model whose weights stay in their mapped files. Failures are UserErrors.
class ModelFile {
 public:
  explicit ModelFile(const ModelSource& source);

  const onnx::ModelProto& proto() const { return proto_; }
  onnx::ModelProto& proto() { return proto_; }
  /// The bytes of a tensor that has them in `raw_data` or in an external file.
  std::optional<Blob> rawDataOf(const onnx::TensorProto& tensor);

 private:
  bool parseBinary(const Blob& file, bool isMapped);
  std::filesystem::path findExternalFile(const std::filesystem::path& location) const;
  Blob externalDataOf(const onnx::TensorProto& tensor);

  std::filesystem::path path_;  // empty for bytes that come from no file
  onnx::ModelProto proto_;
  std::unordered_map<const onnx::TensorProto*, Blob> initializerData_;
  std::map<std::string, Blob> externalFiles_;  // by location
};

}  // namespace vmx::compiler
