#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/options.h"
#include "format/layout.h"
#include "format/mapping.h"

namespace vmx::capi {

/// The ONNX model of a session, from which variants may be compiled long after the session was opened.
class OnnxSource {
 public:
  /// Its bytes must last until keep() or the destructor.
  explicit OnnxSource(const ModelSource& source);

  const ModelSource& source() const { return source_; }
  /// Of the model and its external data, as they were at the first call. Nothing if that data cannot be told.
  const std::optional<std::string>& digest();
  /// The same files together.
  uint64_t bytes() const { return bytes_; }
  /// Whether the files still have that digest.
  bool isUnchanged();

  /// Lets go of the caller's bytes and of the file. A small model is copied, so that its file may go.
  void keep();

 private:
  std::optional<std::string> computeDigest();

  ModelSource source_;
  std::vector<std::byte> copy_;
  bool hasExternalData_ = false;
  bool isDigested_ = false;
  std::optional<std::string> digest_;
  uint64_t bytes_ = 0;
};

}  // namespace vmx::capi
