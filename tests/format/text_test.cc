#include <gmock/gmock.h>

#include <cstdlib>

#include "format/environment.h"
#include "format/printable.h"
#include "tests/support/matchers.h"

namespace vmx::test {
namespace {

TEST(Printable, EscapesControlsAndWhatIsNotUtf8) {
  EXPECT_EQ(printable(std::string_view("\x1b[m\n\r\t\0\x7f", 8)), R"(\x1b[m\n\x0d\x09\x00\x7f)");
  EXPECT_EQ(printable("\u009b"), R"(\xc2\x9b)");
  EXPECT_EQ(printable("\x9b \xc0\x9b \xed\xa0\x80 \xe2\x82"), R"(\x9b \xc0\x9b \xed\xa0\x80 \xe2\x82)");
}

TEST(Printable, KeepsAllOtherText) {
  const std::string text = "a\\n \u00e9 \u011b \u540d \U0001f600";  // \u011b ends in the byte 0x9b
  EXPECT_EQ(printable(text), text);
}

TEST(Printable, MessageKeepsOnlyItsIndentedLines) {
  EXPECT_EQ(printableMessage("two:\n  a\nb\n  \x1b"), "two:\n  a\\nb\n  \\x1b");
}

TEST(Environment, SwitchTakesTheUsualWordsAndNamesItselfForOthers) {
  const auto read = [](const char* value) {
    setenv("VMX_TEST_SWITCH", value, 1);
    return switchInEnvironment("VMX_TEST_SWITCH");
  };
  for (const char* on : {"1", "true", "ON", "Yes"}) EXPECT_EQ(read(on), true) << on;
  for (const char* off : {"0", "False", "off", "NO"}) EXPECT_EQ(read(off), false) << off;
  EXPECT_EQ(read(""), std::nullopt);
  EXPECT_THAT([&] { read("2"); }, failsWith(ErrorKind::InvalidArgument, "VMX_TEST_SWITCH is '2'"));
}

}  // namespace
}  // namespace vmx::test
