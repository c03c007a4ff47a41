#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "bindings/c/vmx.hpp"
#include "tests/support/program_builder.h"
#include "tests/support/temporary_folder.h"

namespace vmx::test {

inline Program load(ProgramBuilder builder, const Options& options = {}) {
  const TemporaryFolder folder;
  builder.write(folder / "model.vmx");
  return Program(folder / "model.vmx", options);
}

inline std::vector<float> valuesOf(const DLTensor& tensor) {
  return {elements<float>(tensor), elements<float>(tensor) + elementCount(tensor)};
}

/// Matches a function that throws an Error with that code whose message holds `text`.
inline auto throwsError(vmx_code code, const std::string& text) {
  using namespace testing;
  return Throws<Error>(AllOf(Property(&Error::code, code), Property(&Error::what, HasSubstr(text))));
}

}  // namespace vmx::test
