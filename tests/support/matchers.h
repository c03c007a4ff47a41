#pragma once

#include <gmock/gmock.h>

#include <string>

#include "format/error.h"

namespace vmx::test {

/// Matches a function that throws a UserError of that kind whose message holds `text`.
inline auto failsWith(ErrorKind kind, const std::string& text) {
  using namespace testing;
  return Throws<UserError>(AllOf(Property(&UserError::kind, kind), Property(&UserError::what, HasSubstr(text))));
}

}  // namespace vmx::test
