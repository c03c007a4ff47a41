#include "format/reader.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "format/error.h"
#include "format/lookalike.h"
#include "format/verifier.h"

namespace vmx {
namespace {

void forEachIn(const auto* tables, const auto& visit) {
  if (tables == nullptr) return;
  for (const auto* table : *tables) visit(*table);
}

/// FlatBuffers' verifier checks a vector's alignment only for its length, which has four bytes.
bool areWideVectorsAligned(const fb::Executable& executable) {
  uintptr_t addresses = 0;
  const auto note = [&](const auto* vector) {
    if (vector != nullptr && vector->size() > 0) addresses |= reinterpret_cast<uintptr_t>(vector->Data());
  };
  note(executable.weights());
  forEachIn(executable.functions(), [&](const fb::Function& function) { note(function.constants()); });
  forEachIn(executable.images(), [&](const fb::Image& image) { note(image.entries()); });
  forEachIn(executable.externals(), [&](const fb::External& use) {
    forEachIn(use.attributes(), [&](const fb::Attribute& attribute) { note(attribute.ints()); });
  });
  return addresses % sizeof(uint64_t) == 0;
}

}  // namespace

bool hasMagic(Bytes bytes) {
  return bytes.size() >= kMagic.size() && std::memcmp(bytes.data(), kMagic.data(), kMagic.size()) == 0;
}

fb::ExecutableT readProgram(Bytes program) {
  const auto* start = reinterpret_cast<const uint8_t*>(program.data());
  if (program.size() >= FLATBUFFERS_MAX_BUFFER_SIZE)
    throw UserError(ErrorKind::InvalidModel, "the program is too long");
  constexpr flatbuffers::uoffset_t kMaxDepth = 8;
  flatbuffers::Verifier structure(start, program.size(), kMaxDepth, /*max_tables=*/program.size());
  if (!fb::VerifyExecutableBuffer(structure) || !areWideVectorsAligned(*fb::GetExecutable(start))) {
    throw UserError(ErrorKind::InvalidModel, "the program is malformed");
  }
  fb::ExecutableT executable;
  fb::GetExecutable(start)->UnPackTo(&executable);
  verify(executable);
  return executable;
}

ExecutableFile::ExecutableFile(const std::filesystem::path& path)
    : name_(fmt::format("'{}'", path.string())), memory_(Mapping::ofFile(path)) {
  read();
}

ExecutableFile::ExecutableFile(Bytes bytes) : name_("the model in memory"), memory_(Mapping::anonymous(bytes.size())) {
  std::ranges::copy(bytes, memory_.data());
  read();
}

void ExecutableFile::read() {
  const FileHeader header = readHeader();
  const Bytes program = memory_.bytes().subspan(sizeof header, header.programSize);
  require(checksumOf(program) == header.programChecksum, "its program fails its checksum");
  try {
    executable_ = readProgram(program);
  } catch (const UserError& error) {
    require(false, error.what());
  }
  segments_ = memory_.bytes().subspan(header.segmentsOffset);
  segment(*executable_.weight_segment);
  for (const auto& image : executable_.images) {
    require(checksumOf(code(*image)) == image->segment->checksum(), "its code fails its checksum");
  }
}

FileHeader ExecutableFile::readHeader() const {
  if (!hasMagic(memory_.bytes())) {
    throw UserError(ErrorKind::InvalidModel, "{} is not a VMX executable: {}", name_,
                    lookalikeOf(memory_.bytes()).value_or("vm-compile makes one from an ONNX model"));
  }
  FileHeader header;
  require(size() >= sizeof header, "it ends inside its header");
  std::memcpy(&header, memory_.data(), sizeof header);
  if (header.formatVersion > kFormatVersion) {
    throw UserError(ErrorKind::Unsupported,
                    "{} has format version {}, but this runtime reads up to {}; update VMX or compile the model again",
                    name_, header.formatVersion, kFormatVersion);
  }
  require(checksumOf(header) == header.headerChecksum, "its header fails its checksum");
  require(header.fileSize == size(), fmt::format("it has {} bytes, but was written with {}", size(), header.fileSize));
  require(header.programSize <= size() - sizeof header && header.segmentsOffset <= size() &&
              header.segmentsOffset % kPageBytes == 0,
          "its header is inconsistent");
  return header;
}

void ExecutableFile::verifyWeights() const {
  std::vector<uint64_t> checksums;
  checksums.reserve(executable_.weights.size());
  for (const fb::Weight& entry : executable_.weights) checksums.push_back(checksumOf(weight(entry)));
  require(checksumOf(std::as_bytes(std::span(checksums))) == executable_.weight_segment->checksum(),
          "its weights fail their checksum");
}

Bytes ExecutableFile::weight(const fb::Weight& entry) const {
  return segment(*executable_.weight_segment).subspan(entry.offset(), entry.size());
}

Bytes ExecutableFile::segment(const fb::Segment& where) const {
  require(where.offset() <= segments_.size() && where.size() <= segments_.size() - where.offset(),
          "a segment lies outside the file");
  return segments_.subspan(where.offset(), where.size());
}

void ExecutableFile::require(bool condition, std::string_view fault) const {
  if (!condition) throw UserError(ErrorKind::InvalidModel, "{} is damaged: {}", name_, fault);
}

}  // namespace vmx
