#include "compiler/onnx/model/model_file.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <onnx/defs/parser.h>
#include <sys/mman.h>

#include <algorithm>
#include <charconv>
#include <climits>

#include "compiler/onnx/model/text.h"
#include "format/error.h"
#include "format/lookalike.h"

namespace vmx::compiler {
namespace {

using google::protobuf::internal::WireFormatLite;

Blob mapFile(const std::filesystem::path& path) {
  auto mapping = std::make_shared<Mapping>(Mapping::ofFile(path));
  return {mapping->bytes(), mapping};
}

Blob partOf(const Blob& file, Bytes part) { return {.bytes = part, .owner = file.owner, .isInModelFile = true}; }

/// A part of a mapped file. Its pages stop counting as this process's memory once nothing refers to it.
Blob evictedAfterUse(const Blob& part) {
  if (part.bytes.size() < kHugePageBytes) return part;
  const auto evict = [part](const void*) {
    const auto start = reinterpret_cast<uintptr_t>(part.bytes.data());
    madvise(reinterpret_cast<void*>(start - start % systemPageBytes()), part.bytes.size(), MADV_DONTNEED);
  };
  return {part.bytes, std::shared_ptr<const void>(nullptr, evict), part.isInModelFile};
}

/// Parses a message, but hands each payload of one length-delimited field to `take`, uncopied. False if it is damaged.
bool parseAround(Bytes bytes, google::protobuf::MessageLite& message, int field,
                 const std::function<bool(Bytes)>& take) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  google::protobuf::io::CodedInputStream input(data, static_cast<int>(bytes.size()));
  int unparsed = 0;
  auto parseUpTo = [&](int end) {
    google::protobuf::io::CodedInputStream part(data + unparsed, end - unparsed);
    return message.MergeFromCodedStream(&part);
  };
  while (input.CurrentPosition() < std::ssize(bytes)) {
    const int start = input.CurrentPosition();
    const uint32_t tag = input.ReadTag();
    if (tag != WireFormatLite::MakeTag(field, WireFormatLite::WIRETYPE_LENGTH_DELIMITED)) {
      if (!WireFormatLite::SkipField(&input, tag)) return false;
      continue;
    }
    int length = 0;
    if (!parseUpTo(start) || !input.ReadVarintSizeAsInt(&length) || !input.Skip(length)) return false;
    unparsed = input.CurrentPosition();
    if (!take(bytes.subspan(unparsed - length, length))) return false;
  }
  return parseUpTo(static_cast<int>(bytes.size()));
}

bool isInside(const std::filesystem::path& file, const std::filesystem::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// Where a link to a model's data may lead: to the model's `folder`, or where the model's own link leads. The Hugging
/// Face cache links CACHE/REPOSITORY/snapshots/... to CACHE/REPOSITORY/blobs, and large files on to CACHE/blobs/XX.
std::vector<std::filesystem::path> foldersForData(const std::filesystem::path& model,
                                                  const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> folders = {folder, weakly_canonical(absolute(model)).parent_path()};
  if (folders.back().parent_path().filename() == "blobs") folders.push_back(folders.back().parent_path());
  for (std::filesystem::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    const std::filesystem::path repository = above.parent_path();
    if (above.filename() != "snapshots" || repository.filename().string().find("--") == std::string::npos) continue;
    folders.insert(folders.end(), {repository / "blobs", repository.parent_path() / "blobs"});
  }
  return folders;
}

}  // namespace

ModelFile::ModelFile(const ModelSource& source) : path_(source.path) {
  const Blob file =
      source.bytes ? Blob::of(std::vector(source.bytes->begin(), source.bytes->end())) : mapFile(source.path);
  const std::string name = source.bytes ? "the model" : fmt::format("'{}'", source.path.string());
  const std::string_view content = withoutByteOrderMark(asText(file.bytes));

  // Neither character can begin a binary model.
  if (const size_t first = content.find_first_not_of(" \t\r\n");
      first != std::string_view::npos && (content[first] == '<' || content[first] == '#')) {
    const auto complaint = complaintOf([&] { return onnx::OnnxParser::Parse(proto_, std::string(content)); });
    if (complaint) throw UserError(ErrorKind::InvalidModel, "{} is not valid ONNX text: {}", name, *complaint);
    return;
  }
  if (file.bytes.size() > INT_MAX) {
    throw UserError(ErrorKind::InvalidModel, "{} is over protobuf's limit of 2 GB; save it with external data", name);
  }
  if (!parseBinary(file, !source.bytes) || !proto_.has_graph()) {
    throw UserError(ErrorKind::InvalidModel, "{} is not an ONNX model: {}", name,
                    lookalikeOf(file.bytes).value_or("it is damaged, cut short or of another format"));
  }
}

bool ModelFile::parseBinary(const Blob& file, bool isMapped) {
  return parseAround(file.bytes, proto_, onnx::ModelProto::kGraphFieldNumber, [&](Bytes graphBytes) {
    onnx::GraphProto& graph = *proto_.mutable_graph();
    return parseAround(graphBytes, graph, onnx::GraphProto::kInitializerFieldNumber, [&](Bytes tensorBytes) {
      onnx::TensorProto& tensor = *graph.add_initializer();
      return parseAround(tensorBytes, tensor, onnx::TensorProto::kRawDataFieldNumber, [&](Bytes raw) {
        const Blob data = partOf(file, raw);
        initializerData_[&tensor] = isMapped ? evictedAfterUse(data) : data;
        return true;
      });
    });
  });
}

std::optional<Blob> ModelFile::rawDataOf(const onnx::TensorProto& tensor) {
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL) return externalDataOf(tensor);
  if (const auto mapped = initializerData_.find(&tensor); mapped != initializerData_.end()) return mapped->second;
  if (!tensor.has_raw_data()) return std::nullopt;
  return Blob::of(std::vector(tensor.raw_data().begin(), tensor.raw_data().end()));
}

std::filesystem::path ModelFile::findExternalFile(const std::filesystem::path& location) const {
  const std::filesystem::path folder = weakly_canonical(absolute(path_).parent_path());
  const std::filesystem::path plain = (folder / location).lexically_normal();
  if (!location.empty() && location.is_relative() && isInside(plain, folder)) {
    std::error_code error;
    std::filesystem::path real = canonical(plain, error);
    if (error) throw UserError(ErrorKind::Io, "cannot open '{}': {}", plain.string(), error.message());
    auto holdsIt = [&](const std::filesystem::path& allowed) { return isInside(real, allowed); };
    if (std::ranges::any_of(foldersForData(path_, folder), holdsIt)) return real;
  }
  throw UserError(ErrorKind::InvalidModel, "is at '{}', which leads out of the model's folder", location.string());
}

Blob ModelFile::externalDataOf(const onnx::TensorProto& tensor) {
  auto invalid = [&](std::string_view complaint) {
    return UserError(ErrorKind::InvalidModel, "the external data of tensor '{}' {}", tensor.name(), complaint);
  };
  std::map<std::string, std::string> entries;
  for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
  auto number = [&](const std::string& key, size_t otherwise) {
    if (!entries.contains(key)) return otherwise;
    const std::string& text = entries[key];
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), otherwise);
    if (error != std::errc() || end != text.data() + text.size())
      throw invalid(fmt::format("has the {} '{}'", key, text));
    return otherwise;
  };

  const std::string& location = entries["location"];
  if (path_.empty()) throw invalid("cannot be found for a model given as bytes; give the model's path");
  if (!externalFiles_.contains(location)) {
    try {
      externalFiles_[location] = mapFile(findExternalFile(location));
    } catch (const UserError& error) {
      throw invalid(fmt::format("{}{}", error.kind() == ErrorKind::Io ? "is missing: " : "", error.what()));
    }
  }

  const Blob& file = externalFiles_[location];
  if (asText(file.bytes).starts_with(kLfsPointerStart)) {
    throw invalid(fmt::format("is not in '{}': {}", location, *lookalikeOf(file.bytes)));
  }
  const size_t offset = number("offset", 0);
  const size_t length = number("length", file.bytes.size() - offset);
  if (offset > file.bytes.size() || length > file.bytes.size() - offset) {
    throw invalid(fmt::format("lies past the end of '{}', which has {} bytes", location, file.bytes.size()));
  }
  return evictedAfterUse(partOf(file, file.bytes.subspan(offset, length)));
}

}  // namespace vmx::compiler
