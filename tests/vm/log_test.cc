#include "vm/log.h"

#include <gmock/gmock.h>

#include <vector>

namespace vmx::test {
namespace {

std::vector<std::string> forwarded;

TEST(Log, ForwardsWhatTheOtherLogWants) {
  const LogGate own = logGate();
  forwardLogTo({.isLogged = [](LogLevel level) { return level >= LogLevel::Info; },
                .logText = [](LogLevel, const std::string& text) { forwarded.push_back(text); }});
  log(LogLevel::Debug, "quiet");
  log(LogLevel::Info, "{} nodes", 3);
  forwardLogTo(own);
  log(LogLevel::Info, "later");
  EXPECT_THAT(std::exchange(forwarded, {}), testing::ElementsAre("3 nodes"));
}

}  // namespace
}  // namespace vmx::test
