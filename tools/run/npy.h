#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "format/layout.h"
#include "tools/run/array.h"

namespace vmx::tools {

struct StoredArray {
  /// The array as the dtype `wanted`, if it is opaque and of that width; else as it is.
  Array interpretedAs(DType wanted) &&;

  std::string key;  // in a .npz; empty for a .npy
  Array array;
  bool isOpaque = false;  // NumPy saves the types of ml_dtypes as nameless bytes, which read as unsigned integers
};

/// Reads the bytes of a .npy, of any header version, byte order and axis order. `name` is for messages.
StoredArray parseNpy(Bytes bytes, const std::string& name);

/// The one array of a .npy or all those of a .npz, whichever the file's contents say it is.
std::vector<StoredArray> readArrays(const std::filesystem::path& path);

void writeNpy(const std::filesystem::path& path, const Array& array);

}  // namespace vmx::tools
