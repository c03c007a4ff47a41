#include "format/byte_size.h"

#include <cctype>
#include <charconv>
#include <cmath>
#include <string>

namespace vmx {

std::optional<double> parseByteSize(std::string_view text, double plainUnit) {
  std::string lowered;
  for (const unsigned char letter : text) {
    if (letter != '_') lowered += static_cast<char>(std::tolower(letter));
  }
  lowered.erase(0, lowered.find_first_not_of(" +"));
  double number = 0;
  const auto [end, error] = std::from_chars(lowered.data(), lowered.data() + lowered.size(), number);
  if (error != std::errc()) return std::nullopt;
  std::string unit = end;
  std::erase(unit, ' ');
  if (unit.empty()) return number * plainUnit;
  if (unit == "b") return number;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  const std::string_view rest = std::string_view(unit).substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "i" || rest == "ib" || rest == "b"))
    return std::nullopt;
  return number * std::pow(rest == "b" ? 1000 : 1024, power + 1);
}

}  // namespace vmx
