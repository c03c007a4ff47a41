#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "format/layout.h"

namespace vmx {

/// What errno stands for.
std::string systemError();

/// Owns a file descriptor, unless it is negative.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  int number() const { return number_; }
  /// False if the system reports an error, which may be that of an earlier write.
  bool close();

 private:
  int number_;
};

/// Writes the pieces one after another to a file that appears whole or not at all. A process that has mapped an earlier
/// file of that name keeps the earlier one.
void writeFile(const std::filesystem::path& path, std::span<const Bytes> pieces);

}  // namespace vmx
