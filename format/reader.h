#pragma once

#include <filesystem>
#include <string>

#include "format/layout.h"
#include "format/mapping.h"
#include "format/vmx_generated.h"

namespace vmx {

/// Whether the bytes start as a .vmx file does.
bool hasMagic(Bytes bytes);

/// Unpacks and verifies the FlatBuffer that serializeProgram made. Throws UserError.
fb::ExecutableT readProgram(Bytes program);

/// A .vmx file whose header, program and code have passed their checksums and the verifier. Throws UserError.
class ExecutableFile {
 public:
  /// Maps a file.
  explicit ExecutableFile(const std::filesystem::path& path);
  /// Copies bytes, which therefore need no alignment.
  explicit ExecutableFile(Bytes bytes);

  /// Reads every weight, to check it against its checksum.
  void verifyWeights() const;

  const fb::ExecutableT& executable() const { return executable_; }
  uint64_t size() const { return memory_.size(); }
  Bytes code(const fb::ImageT& image) const { return segment(*image.segment); }
  Bytes weight(const fb::Weight& entry) const;

 private:
  void read();
  FileHeader readHeader() const;
  Bytes segment(const fb::Segment& where) const;
  void require(bool condition, std::string_view fault) const;

  std::string name_;  // for messages
  Mapping memory_;
  Bytes segments_;
  fb::ExecutableT executable_;
};

}  // namespace vmx
