#include "format/writer.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_map>

#include "format/error.h"
#include "format/file.h"
#include "format/kernel_abi.h"
#include "format/verifier.h"

namespace vmx {
namespace {

/// Bytes that lie elsewhere, in the order in which they are to be written.
class Pieces {
 public:
  /// Returns the offset of the bytes.
  uint64_t append(Bytes bytes, uint64_t alignment) {
    static constexpr std::array<std::byte, 4 * kPageBytes> kZeros = {};
    while (size_ % alignment != 0) add(Bytes(kZeros).first(std::min(kZeros.size(), roundUp(size_, alignment) - size_)));
    add(bytes);
    return size_ - bytes.size();
  }

  uint64_t size() const { return size_; }
  std::span<const Bytes> list() const { return list_; }

 private:
  void add(Bytes bytes) {
    list_.push_back(bytes);
    size_ += bytes.size();
  }

  std::vector<Bytes> list_;
  uint64_t size_ = 0;
};

bool areEqual(Bytes a, Bytes b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

// The segment's checksum is taken over those of the weights, which finding the equal ones needs anyway.
void placeWeights(fb::ExecutableT& executable, std::span<const Bytes> weights, Pieces& segments) {
  std::vector<uint64_t> checksums;
  std::unordered_map<uint64_t, size_t> firstWithChecksum;
  executable.weights.clear();
  for (size_t i = 0; i < weights.size(); ++i) {
    checksums.push_back(checksumOf(weights[i]));
    const auto [first, isNew] = firstWithChecksum.try_emplace(checksums.back(), i);
    const bool isCopy = !isNew && areEqual(weights[first->second], weights[i]);
    const uint64_t offset =
        isCopy ? executable.weights[first->second].offset() : segments.append(weights[i], kBufferAlignment);
    executable.weights.emplace_back(offset, weights[i].size());
  }
  executable.weight_segment =
      std::make_unique<fb::Segment>(0, segments.size(), checksumOf(std::as_bytes(std::span(checksums))));
}

std::vector<std::byte> pack(fb::ExecutableT& executable) {
  executable.format_version = kFormatVersion;
  if (!executable.metadata) executable.metadata = std::make_unique<fb::MetadataT>();
  try {
    verify(executable);
  } catch (const UserError& error) {
    throw InternalError("the program being written is invalid: {}", error.what());
  }
  flatbuffers::FlatBufferBuilder builder;
  fb::FinishExecutableBuffer(builder, fb::Executable::Pack(builder, &executable));
  const Bytes bytes = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));
  return {bytes.begin(), bytes.end()};
}

}  // namespace

void writeExecutable(const std::filesystem::path& path, fb::ExecutableT executable, std::span<const Bytes> images,
                     std::span<const Bytes> weights) {
  VMX_ASSERT(images.size() == executable.images.size());
  Pieces segments;
  placeWeights(executable, weights, segments);
  for (size_t i = 0; i < images.size(); ++i) {
    executable.images[i]->segment =
        std::make_unique<fb::Segment>(segments.append(images[i], kPageBytes), images[i].size(), checksumOf(images[i]));
  }
  const std::vector<std::byte> program = pack(executable);

  FileHeader header{.programSize = program.size(), .programChecksum = checksumOf(program)};
  Pieces file;
  file.append(std::as_bytes(std::span(&header, 1)), 1);
  file.append(program, 1);
  // Below this size the padding would weigh more in the file than huge pages do in a run.
  constexpr uint64_t kLargeWeights = 4 * kHugePageBytes;
  header.segmentsOffset =
      file.append({}, executable.weight_segment->size() >= kLargeWeights ? kHugePageBytes : kPageBytes);
  for (const Bytes piece : segments.list()) file.append(piece, 1);
  header.fileSize = file.size();
  header.headerChecksum = checksumOf(header);
  writeFile(path, file.list());
}

std::vector<std::byte> serializeProgram(fb::ExecutableT executable, std::span<const Bytes> weights) {
  Pieces segment;
  executable.weights.clear();
  for (const Bytes weight : weights)
    executable.weights.emplace_back(segment.append(weight, kBufferAlignment), weight.size());
  executable.weight_segment = std::make_unique<fb::Segment>(0, segment.size(), 0);
  executable.images.clear();
  return pack(executable);
}

}  // namespace vmx
