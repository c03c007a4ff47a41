#pragma once

#include <array>
#include <vector>

#include "compiler/codegen/code.h"

namespace vmx::compiler {

/// Turns as many vectors as they have lanes from rows into columns.
inline void transposeVectors(std::vector<Val>& vectors) {
  const int count = static_cast<int>(vectors.size());
  std::array<std::vector<int>, 2> zips;
  for (int i = 0; i < 2 * count; ++i) zips[i / count].push_back(i / 2 + i % 2 * count);
  for (int round = 1; round < count; round *= 2) {
    std::vector<Val> zipped;
    for (int i = 0; i < count; ++i)
      zipped.push_back(pickLanes(vectors[i / 2], vectors[i / 2 + count / 2], zips[i % 2]));
    vectors = std::move(zipped);
  }
}

}  // namespace vmx::compiler
