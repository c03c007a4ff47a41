#include "bindings/session/onnx_source.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "format/error.h"

namespace vmx::capi {
namespace {

constexpr uint64_t kLargestCopy = 32 << 20;

/// Finds the files of external data without a parser: each follows the key "location" in an entry of two strings.
/// Nothing if one is not there as a plain relative path, or if the model is text that may name any.
std::optional<std::set<std::filesystem::path>> externalFilesOf(std::string_view model) {
  auto after = [&](std::string_view key) {
    const void* found = model.empty() ? nullptr : memmem(model.data(), model.size(), key.data(), key.size());
    if (found != nullptr) model.remove_prefix(static_cast<const char*>(found) - model.data() + key.size());
    return found != nullptr;
  };
  std::set<std::filesystem::path> files;
  const bool isBinary = model.starts_with('\x08');  // the tag of ir_version
  if (!isBinary) return after("location") ? std::nullopt : std::optional(files);
  while (after("\x0a\x08location\x12")) {
    if (model.size() < 2) return std::nullopt;
    const auto low = static_cast<unsigned char>(model[0]);
    const size_t length = low < 0x80 ? low : (low & 0x7f) + (static_cast<unsigned char>(model[1]) << 7);
    const std::filesystem::path file = model.substr(low < 0x80 ? 1 : 2, length);
    if (file.is_absolute() || std::ranges::count(file, "..") != 0) return std::nullopt;
    files.insert(file);
  }
  return files;
}

}  // namespace

OnnxSource::OnnxSource(const ModelSource& source) : source_(source) {
  if (!source.path.empty() && !source.bytes) source_.path = std::filesystem::absolute(source.path);
}

const std::optional<std::string>& OnnxSource::digest() {
  if (!isDigested_) digest_ = computeDigest();
  isDigested_ = true;
  return digest_;
}

std::optional<std::string> OnnxSource::computeDigest() {
  const Mapping mapped = source_.bytes ? Mapping() : Mapping::ofFile(source_.path);
  const Bytes model = source_.bytes.value_or(mapped.bytes());
  const auto files = externalFilesOf(asText(model));
  hasExternalData_ = !files || !files->empty();
  if (!files) return std::nullopt;
  std::string digests = digestOf(model);
  bytes_ = model.size();
  for (const std::filesystem::path& file : *files) {
    const std::filesystem::path path = source_.path.parent_path() / file;
    digests += ' ';
    if (std::error_code ignored; source_.path.empty() || !is_regular_file(path, ignored)) continue;
    const Mapping data = Mapping::ofFile(path);
    digests += digestOf(data.bytes());
    bytes_ += data.size();
  }
  return digests;
}

bool OnnxSource::isUnchanged() try {
  const std::optional<std::string> first = digest();
  return (source_.bytes && !hasExternalData_) || computeDigest() == first;
} catch (const UserError&) {
  return false;
}

void OnnxSource::keep() {
  digest();
  if (!source_.bytes && (hasExternalData_ || bytes_ > kLargestCopy)) return;
  const Mapping mapped = source_.bytes ? Mapping() : Mapping::ofFile(source_.path);
  const Bytes model = source_.bytes.value_or(mapped.bytes());
  copy_.assign(model.begin(), model.end());
  if (source_.bytes || digestOf(copy_) == digest_) source_.bytes = copy_;
}

}  // namespace vmx::capi
