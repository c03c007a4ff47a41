#pragma once

#include <string>
#include <unordered_map>
#include <vector>

namespace vmx::compiler {

/// A tensor of strings is one of int64 codes. This numbers the strings of a model; the empty one is 0.
class StringTable {
 public:
  int64_t codeOf(const std::string& text) {
    const auto [entry, isNew] = codes_.try_emplace(text, std::ssize(texts_));
    if (isNew) texts_.push_back(text);
    return entry->second;
  }

  const std::vector<std::string>& texts() const { return texts_; }

 private:
  std::vector<std::string> texts_ = {""};
  std::unordered_map<std::string, int64_t> codes_ = {{"", 0}};
};

}  // namespace vmx::compiler
