#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <utility>

namespace vmx {

/// Of this system. Some Arm systems have 16 or 64 KiB.
size_t systemPageBytes();

/// Owns pages of address space. One of 2 MB or more starts at a multiple of 2 MB and asks for huge pages.
/// Failures are UserErrors.
class Mapping {
 public:
  /// Zeroed, writable memory.
  static Mapping anonymous(size_t bytes);
  /// The same in small pages, so that only what is touched takes up memory.
  static Mapping sparse(size_t bytes);
  /// A whole file, read-only and shared with every process that maps it.
  static Mapping ofFile(const std::filesystem::path& path);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept;
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::byte* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  std::span<std::byte> bytes() const { return bytes_; }

  /// Lengthens anonymous memory. The pages move without being copied, so those already touched never fault again.
  void grow(size_t bytes);
  /// Keeps the first `bytes`, which are whole pages, and returns the others.
  Mapping splitAt(size_t bytes);
  /// Undoes splitAt.
  void rejoin(Mapping rest);
  /// Makes the memory executable, and no longer writable.
  void makeExecutable() const;

 private:
  static Mapping reserve(size_t bytes, int protection);

  std::span<std::byte> bytes_;
};

}  // namespace vmx
