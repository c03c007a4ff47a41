#include "compiler/shape/message.h"

namespace vmx::compiler {

void Message::append(Dim value) {
  if (value.isConstant()) return append(std::to_string(value.constant()));
  values.push_back(value);
  parts.emplace_back();
}

void Message::append(const Shape& shape) {
  append("[");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis > 0) append(", ");
    append(shape[axis]);
  }
  append("]");
}

void Message::append(const Message& other) {
  for (size_t i = 0; i < other.values.size(); ++i) {
    append(other.parts[i]);
    append(other.values[i]);
  }
  append(other.parts.back());
}

std::string Message::toString() const {
  std::string text = parts[0];
  for (size_t i = 0; i < values.size(); ++i) text += compiler::toString(values[i]) + parts[i + 1];
  return text;
}

void Message::appendUpToField(std::string_view& format) {
  const size_t field = format.find("{}");
  VMX_ASSERT(field != std::string_view::npos);
  append(format.substr(0, field));
  format.remove_prefix(field + 2);
}

}  // namespace vmx::compiler
