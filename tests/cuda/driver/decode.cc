#include "tests/cuda/driver/decode.h"

#include <algorithm>

namespace standin {

Mnemonic::Mnemonic(std::string_view text) : name_(text.substr(0, text.find('.'))) {
  for (size_t dot = name_.size(); dot < text.size();) {
    const size_t next = std::min(text.find('.', dot + 1), text.size());
    qualifiers_.push_back(text.substr(dot + 1, next - dot - 1));
    dot = next;
  }
}

bool Mnemonic::take(std::string_view qualifier) {
  const auto found = std::ranges::find(qualifiers_, qualifier);
  if (found == qualifiers_.end()) return false;
  qualifiers_.erase(found);
  return true;
}

int Mnemonic::takeOneOf(std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find_if(choices, [&](std::string_view choice) { return take(choice); });
  return found == choices.end() ? -1 : static_cast<int>(found - choices.begin());
}

Type Mnemonic::takeType() {
  static constexpr std::array<std::pair<std::string_view, Type>, 17> kTypes = {{{"f32", {'f', 32}},
                                                                                {"s64", {'s', 64}},
                                                                                {"b32", {'b', 32}},
                                                                                {"u64", {'u', 64}},
                                                                                {"b64", {'b', 64}},
                                                                                {"s32", {'s', 32}},
                                                                                {"u32", {'u', 32}},
                                                                                {"pred", {'p', 1}},
                                                                                {"b16", {'b', 16}},
                                                                                {"u16", {'u', 16}},
                                                                                {"s16", {'s', 16}},
                                                                                {"b8", {'b', 8}},
                                                                                {"u8", {'u', 8}},
                                                                                {"s8", {'s', 8}},
                                                                                {"f64", {'f', 64}},
                                                                                {"f16", {'f', 16}},
                                                                                {"bf16", {'r', 16}}}};
  for (const std::string_view qualifier : qualifiers_) {
    for (const auto& [name, type] : kTypes) {
      if (name == qualifier && take(name)) return type;
    }
  }
  return {};
}

Space Mnemonic::takeSpace() {
  if (take("const")) return Space::Global;
  return static_cast<Space>(takeOneOf({"global", "shared", "local"}) + 1);
}

}  // namespace standin
