#include <algorithm>

#include "bindings/ort/value.h"

namespace vmx::ort {
namespace {

std::vector<std::string>& stringsOf(const OrtValue* value) {
  require(value->tensor().holdsStrings(), "the tensor holds no strings");
  return value->tensor().strings;
}

size_t totalLength(const OrtValue* value) {
  size_t length = 0;
  for (const std::string& text : stringsOf(value)) length += text.size();
  return length;
}

}  // namespace

void defineStrings(OrtApi& api) {
  define(api.FillStringTensor, [](OrtValue* value, const char* const* texts, size_t count) {
    require(count == stringsOf(value).size(), "the number of strings is not that of the tensor's elements");
    std::copy_n(texts, count, stringsOf(value).begin());
  });
  define(api.FillStringTensorElement,
         [](OrtValue* value, const char* text, size_t index) { stringsOf(value).at(index) = text; });
  define(api.GetResizedStringTensorElementBuffer, [](OrtValue* value, size_t index, size_t length, char** out) {
    stringsOf(value).at(index).resize(length);
    *out = stringsOf(value)[index].data();
  });
  define(api.GetStringTensorDataLength, [](const OrtValue* value, size_t* out) { *out = totalLength(value); });
  define(api.GetStringTensorContent,
         [](const OrtValue* value, void* buffer, size_t bytes, size_t* offsets, size_t count) {
           require(count == stringsOf(value).size(), "the number of offsets is not that of the tensor's elements");
           require(bytes >= totalLength(value), "the buffer is too small; ask GetStringTensorDataLength");
           size_t offset = 0;
           for (const std::string& text : stringsOf(value)) {
             *offsets++ = offset;
             offset += text.copy(static_cast<char*>(buffer) + offset, text.size());
           }
         });
  define(api.GetStringTensorElementLength,
         [](const OrtValue* value, size_t index, size_t* out) { *out = stringsOf(value).at(index).size(); });
  define(api.GetStringTensorElement, [](const OrtValue* value, size_t bytes, size_t index, void* buffer) {
    const std::string& text = stringsOf(value).at(index);
    require(bytes >= text.size(), "the buffer is too small; ask GetStringTensorElementLength");
    text.copy(static_cast<char*>(buffer), text.size());
  });
}

}  // namespace vmx::ort
