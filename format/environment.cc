#include "format/environment.h"

#include <cstdlib>

#include "format/error.h"

namespace vmx {

std::string wordInEnvironment(const char* variable) {
  const char* value = std::getenv(variable);
  std::string word = value == nullptr ? "" : value;
  for (char& letter : word) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';  // tolower would follow the application's locale
  }
  return word;
}

std::optional<bool> switchInEnvironment(const char* variable) {
  const std::string word = wordInEnvironment(variable);
  if (word.empty()) return std::nullopt;
  if (word == "1" || word == "true" || word == "on" || word == "yes") return true;
  if (word == "0" || word == "false" || word == "off" || word == "no") return false;
  throw UserError(ErrorKind::InvalidArgument, "{} is '{}'; use 1 or 0", variable, word);
}

}  // namespace vmx
