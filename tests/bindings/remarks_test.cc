#include "bindings/c/remarks.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <array>
#include <utility>

namespace vmx::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

Remark tuned() { return {"main", "cpu", {"dense", "bias", "relu"}, "matmul", "matmul f32", {"no VNNI", "few rows"}}; }

Remark fallback(std::string node, std::string reason) {
  return {"main", "cpu", {std::move(node)}, "conv", "nest", {std::move(reason)}, true};
}

class Remarks : public testing::Test {
 protected:
  void TearDown() override { vmx_set_log_callback(VMX_LOG_INFO, nullptr, nullptr); }

  void listen(vmx_log_level lowest) {
    const auto keep = [](void* self, vmx_log_level level, const char* line) {
      static_cast<Remarks*>(self)->logged.emplace_back(level, line);
    };
    ASSERT_EQ(vmx_set_log_callback(lowest, keep, this), nullptr);
  }

  static void keepText(void* self, const vmx_remark* remark) {
    std::string text(vmx_remark_text(remark, nullptr, 0), '\0');
    vmx_remark_text(remark, text.data(), text.size() + 1);
    static_cast<Remarks*>(self)->texts.push_back(text);
  }

  std::vector<std::pair<vmx_log_level, std::string>> logged;
  std::vector<std::string> texts;
  capi::RemarkReporter reporter{{keepText, this}};
};

TEST_F(Remarks, TextHasEveryNodeAndReason) {
  reporter.report(tuned());
  reporter.report({"encoder", "cuda", {}, "conv", "nest", {}, true});
  EXPECT_THAT(
      texts,
      ElementsAre("matmul in main on cpu: matmul f32\n  nodes: dense, bias, relu\n  why: no VNNI\n  why: few rows",
                  "conv in encoder on cuda: nest (a fallback, which may be many times slower than a tuned kernel)"));
}

TEST_F(Remarks, NamesStayText) {
  listen(VMX_LOG_WARNING);
  reporter.report(fallback("{}%s\x1b[2J\n  why: \xff", "odd"));
  const auto isEscaped = HasSubstr(R"(nodes: {}%s\x1b[2J\n  why: \xff)");
  EXPECT_THAT(texts, ElementsAre(isEscaped));
  EXPECT_THAT(logged, ElementsAre(Pair(VMX_LOG_WARNING, isEscaped)));
}

TEST_F(Remarks, TextIsCutToItsBuffer) {
  const vmx_remark remark = {.function = "f", .device = "cpu", .operation = "conv", .kernel = "k"};
  std::array<char, 5> buffer = {};
  EXPECT_EQ(vmx_remark_text(&remark, buffer.data(), buffer.size()), std::string("conv in f on cpu: k").size());
  EXPECT_STREQ(buffer.data(), "conv");
  EXPECT_EQ(vmx_remark_text(nullptr, buffer.data(), buffer.size()), 0);
  EXPECT_STREQ(buffer.data(), "");
}

TEST_F(Remarks, OnlyAFallbackWarnsThoughNobodyAsked) {
  listen(VMX_LOG_DEBUG);
  capi::RemarkReporter unasked({});
  unasked.report(tuned());
  unasked.report(fallback("stem", "float64"));
  unasked.finish();
  EXPECT_THAT(logged, ElementsAre(Pair(VMX_LOG_DEBUG, HasSubstr("matmul f32; nodes: dense, bias and 1 more")),
                                  Pair(VMX_LOG_WARNING, HasSubstr("; nodes: stem; why: float64"))));
}

TEST_F(Remarks, RepeatsAreCountedAndHideNothingNew) {
  listen(VMX_LOG_INFO);
  for (int i = 0; i < 300; ++i) reporter.report(fallback(fmt::format("layer{}", i), "float64"));
  reporter.report(fallback("head", "rank 6"));
  reporter.finish();
  EXPECT_THAT(logged, ElementsAre(Pair(VMX_LOG_WARNING, HasSubstr("layer0")), Pair(VMX_LOG_WARNING, HasSubstr("head")),
                                  Pair(VMX_LOG_WARNING, HasSubstr("299 more operations"))));
  EXPECT_EQ(texts.size(), 301);
}

TEST_F(Remarks, DifferentFallbacksDoNotFloodEither) {
  listen(VMX_LOG_WARNING);
  for (int i = 0; i < 300; ++i) reporter.report(fallback("layer", fmt::format("{} groups", i)));
  reporter.finish();
  EXPECT_EQ(logged.size(), capi::RemarkReporter::kMaxWarnings + 1);
}

}  // namespace
}  // namespace vmx::test
