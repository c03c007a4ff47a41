#pragma once

#include <fmt/core.h>

#include <charconv>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "bindings/c/vmx.hpp"
#include "format/printable.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace vmx::tools {

/// A wrong call, which ends a command with status 2.
class UsageError : public std::runtime_error {
 public:
  template <typename... Args>
  explicit UsageError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// What the three commands share: flags, help, messages and exit statuses. It keeps CLI11, which is slow to compile, in
/// one file.
class Command {
 public:
  Command(const std::string& name, const std::string& description, const std::string& examples);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command();

  void addModel(std::string& path, const std::string& help);
  void addModels(std::vector<std::string>& paths, const std::string& help);
  void addShapes(std::vector<std::string>& shapes);
  void addPrecision(std::string& precision);
  void add(const std::string& name, bool& flag, const std::string& help);
  /// T is std::string, int, double, or std::vector<std::string> for an option that may be repeated.
  template <typename T>
  void add(const std::string& name, const std::string& placeholder, T& value, const std::string& help);

  /// Parses the command line and calls `body`. Returns the exit status: that of `body`, or 1 or 2 after an exception.
  int main(int argc, char** argv, const std::function<int()>& body);

 private:
  /// Sends the library's warnings to standard error, unless VMX_LOG says what to log.
  void showWarnings();

  std::unique_ptr<CLI::App> app_;
};

/// Shows the progress of a compile on standard error while it lives, if that is a terminal.
class ProgressLine {
 public:
  explicit ProgressLine(Options& options);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

 private:
  bool isShown_ = false;
};

/// Writes a line of results. All text goes out through this or printNote, so that it is safe for a terminal.
template <typename... Args>
void printLine(fmt::format_string<Args...> format = "", Args&&... args) {
  fmt::print("{}\n", printable(fmt::format(format, std::forward<Args>(args)...)));
}

/// The same on standard error.
template <typename... Args>
void printNote(fmt::format_string<Args...> format, Args&&... args) {
  fmt::print(stderr, "{}\n", printable(fmt::format(format, std::forward<Args>(args)...)));
}

/// Nothing unless all of `text` is a T.
template <typename T>
std::optional<T> parseNumber(std::string_view text) {
  T value = {};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

std::string_view trimmed(std::string_view text, std::string_view padding);
/// The items come without the spaces around them.
std::vector<std::string> splitAtCommas(std::string_view text);

struct SizeRange {
  int64_t min = 0;
  int64_t max = 0;
};

/// Reads the values of --dim: NAME=N or NAME=LO..HI.
std::map<std::string, SizeRange> parseDims(const std::vector<std::string>& texts);

/// Applies the values of --shape.
void useShapes(Options& options, const std::vector<std::string>& texts);

/// Applies the value of --precision, if there is one.
void usePrecision(Options& options, const std::string& precision);

/// Reads the value of `flag`: a number of MiB, or a size with a unit.
uint64_t parseMebibytes(std::string_view flag, std::string_view text);

void createFolder(const std::filesystem::path& path);

/// Such as "1.5 MiB".
std::string describeBytes(uint64_t bytes);

}  // namespace vmx::tools
