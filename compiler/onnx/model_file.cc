#include "compiler/onnx/model_file.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <onnx/defs/parser.h>

#include <charconv>
#include <climits>

#include "format/error.h"

namespace vmx::compiler {
namespace {

using Bytes = std::span<const std::byte>;
using google::protobuf::internal::WireFormatLite;

Blob mapFile(const std::filesystem::path& path) {
  auto mapping = std::make_shared<Mapping>(Mapping::ofFile(path));
  return {mapping->bytes(), mapping};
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

/// What a file is that people mistake for a model.
std::string_view lookalikeOf(std::string_view content) {
  if (content.empty()) return "it is empty";
  if (content.starts_with("version https://git-lfs"))
    return "it is a Git LFS pointer; fetch the file with 'git lfs pull'";
  if (content.starts_with("PK\x03\x04") || content.starts_with("\x80\x02")) {
    return "it is a zip archive or a pickle, such as a PyTorch checkpoint; export the model with torch.onnx.export";
  }
  if (content.size() > 8 && content.substr(8).starts_with("{\"")) return "it is a safetensors file, which has no graph";
  if (content.substr(0, 16).find("VMXE") != std::string_view::npos) return "it is a VMX executable already";
  return "it is damaged, cut short or of another format";
}

}  // namespace

ModelFile::ModelFile(const ModelSource& source) : folder_(source.path.parent_path()) {
  const Blob file =
      source.bytes ? Blob::of(std::vector(source.bytes->begin(), source.bytes->end())) : mapFile(source.path);
  const std::string name = source.bytes ? "the model" : fmt::format("'{}'", source.path.string());
  if (source.path.empty()) folder_.reset();
  std::string_view content(reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size());
  if (content.starts_with("\xEF\xBB\xBF")) content.remove_prefix(3);

  // Neither character can begin a binary model.
  if (const size_t first = content.find_first_not_of(" \t\r\n");
      first != std::string_view::npos && (content[first] == '<' || content[first] == '#')) {
    std::string complaint;
    try {
      const auto status = onnx::OnnxParser::Parse(proto_, std::string(content));
      if (!status.IsOK()) complaint = status.ErrorMessage();
    } catch (const std::exception& error) {
      complaint = error.what();
    }
    if (!complaint.empty()) throw UserError(ErrorKind::InvalidModel, "{} is not valid ONNX text: {}", name, complaint);
    return;
  }
  if (file.bytes.size() > INT_MAX) {
    throw UserError(ErrorKind::InvalidModel, "{} is over protobuf's limit of 2 GB; save it with external data", name);
  }
  if (!parseBinary(file) || !proto_.has_graph()) {
    throw UserError(ErrorKind::InvalidModel, "{} is not an ONNX model: {}", name, lookalikeOf(content));
  }
}

bool ModelFile::parseBinary(const Blob& file) {
  return parseAround(file.bytes, proto_, onnx::ModelProto::kGraphFieldNumber, [&](Bytes graphBytes) {
    onnx::GraphProto& graph = *proto_.mutable_graph();
    return parseAround(graphBytes, graph, onnx::GraphProto::kInitializerFieldNumber, [&](Bytes tensorBytes) {
      onnx::TensorProto& tensor = *graph.add_initializer();
      return parseAround(tensorBytes, tensor, onnx::TensorProto::kRawDataFieldNumber, [&](Bytes raw) {
        initializerData_[&tensor] = {raw, file.owner};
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

  // Links are followed, as in the Hugging Face cache: they are the user's, while the location is the model's.
  const std::filesystem::path location = std::filesystem::path(entries["location"]).lexically_normal();
  if (location.empty() || location.is_absolute() || *location.begin() == "..") {
    throw invalid(fmt::format("is at '{}', which is not inside the model's folder", entries["location"]));
  }
  if (!folder_) throw invalid("cannot be found for a model given as bytes; give the model's path");
  if (!externalFiles_.contains(location)) {
    try {
      externalFiles_[location] = mapFile(*folder_ / location);
    } catch (const UserError& error) {
      throw invalid(fmt::format("is missing: {}", error.what()));
    }
  }

  const Blob& file = externalFiles_[location];
  const size_t offset = number("offset", 0);
  const size_t length = number("length", file.bytes.size() - offset);
  if (offset > file.bytes.size() || length > file.bytes.size() - offset) {
    throw invalid(fmt::format("lies past the end of '{}', which has {} bytes", location.string(), file.bytes.size()));
  }
  return {file.bytes.subspan(offset, length), file.owner};
}

}  // namespace vmx::compiler
