#include "format/lookalike.h"

#include "format/reader.h"

namespace vmx {

std::optional<std::string_view> lookalikeOf(Bytes bytes) {
  const std::string_view content = asText(bytes);
  if (content.empty()) return "it is empty";
  if (hasMagic(bytes)) return "it is a VMX executable";
  if (content.starts_with(kLfsPointerStart)) {
    return "it is a Git LFS pointer; fetch the file with 'git lfs pull'";
  }
  if (content.size() > 8 && content.substr(4).starts_with("ORTM")) {
    return "it is in ONNX Runtime's own .ort format; use the .onnx file that it was converted from";
  }
  if (content.starts_with("PK\x03\x04") || content.starts_with("\x80\x02")) {
    return "it is a zip archive or a pickle, such as a PyTorch checkpoint; export the model with torch.onnx.export";
  }
  if (content.size() > 8 && content.substr(8).starts_with("{\"")) return "it is a safetensors file, which has no graph";
  if (content.starts_with("\xFF\xFE") || content.starts_with("\xFE\xFF")) return "it is UTF-16 text; save it as UTF-8";
  return std::nullopt;
}

}  // namespace vmx
