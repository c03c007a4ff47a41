#include <gmock/gmock.h>

#include <algorithm>
#include <limits>

#include "tests/bindings/api_fixture.h"
#include "tests/support/paths.h"

namespace vmx::test {
namespace {

using testing::ElementsAre;

enum class Flaw : uint8_t { None, WrongType, NoType, ShapeThrows, NegativeSize, HugeSize, NoSize, KernelThrows };

class Keep final : public Operator {
 public:
  explicit Keep(std::shared_ptr<const Flaw> flaw) : flaw_(std::move(flaw)) {}

  void inferTypes(const vmx_node&, const vmx_type* inputs, vmx_type* outputs) const override {
    if (*flaw_ != Flaw::NoType) outputs[0] = {*flaw_ == Flaw::WrongType ? dtypeOf<double>() : inputs[0].dtype, 1};
  }

  void inferShapes(const vmx_node& node, const DLTensor* inputs, int64_t* const* shapes) const override {
    if (*flaw_ == Flaw::ShapeThrows) throw std::runtime_error("no shape today");
    if (*flaw_ == Flaw::NoSize) return;
    shapes[0][0] = std::ssize(kept(node, inputs[0]));
    if (*flaw_ == Flaw::NegativeSize) shapes[0][0] = -3;
    if (*flaw_ == Flaw::HugeSize) shapes[0][0] = std::numeric_limits<int64_t>::max();
  }

  void compute(const vmx_node& node, const DLTensor* inputs, const DLTensor* outputs) const override {
    if (*flaw_ == Flaw::KernelThrows) throw std::runtime_error("no values today");
    std::ranges::copy(kept(node, inputs[0]), elements<float>(outputs[0]));
  }

 private:
  static std::vector<float> kept(const vmx_node& node, const DLTensor& x) {
    std::vector<float> values = valuesOf(x);
    std::erase_if(values, [&](float value) { return value <= node.attributes[0].floats[0]; });
    return values;
  }

  std::shared_ptr<const Flaw> flaw_;
};

class Operators : public testing::Test {
 protected:
  Program loadKeep() const {
    return load(keepProgram(), Options().addOperator("com.example", "Keep", std::make_unique<Keep>(flaw)));
  }

  static std::vector<float> keep(Context& context, const std::vector<float>& x) {
    return valuesOf(context.run({View(x.data(), {std::ssize(x)})})[0].get());
  }

  std::shared_ptr<Flaw> flaw = std::make_shared<Flaw>(Flaw::None);
};

TEST_F(Operators, OutputSizeFollowsTheData) {
  Context context(loadKeep());
  EXPECT_THAT(keep(context, {0, 3, 0.5, 1}), ElementsAre(3, 1));
  EXPECT_THAT(keep(context, {0}), ElementsAre());
  EXPECT_THAT(keep(context, {}), ElementsAre());
}

TEST_F(Operators, FailureNamesTheNodeAndLeavesTheContextWorking) {
  Context context(loadKeep());
  for (const auto& [which, text] : std::vector<std::pair<Flaw, std::string>>{
           {Flaw::ShapeThrows, "the shape function failed: no shape today"},
           {Flaw::NegativeSize, "the shape function gave output 0 the shape [-3]"},
           {Flaw::HugeSize, "the shape function gave output 0 the shape [9223372036854775807]"},
           {Flaw::NoSize, "the shape function gave output 0 the shape [-1]"},
           {Flaw::KernelThrows, "the kernel failed: no values today"}}) {
    *flaw = which;
    EXPECT_THAT([&] { keep(context, {1}); },
                throwsError(VMX_OPERATOR_FAILED, "node 'keep' (com.example.Keep): " + text));
    *flaw = Flaw::None;
    EXPECT_THAT(keep(context, {1}), ElementsAre(1));
  }
}

TEST_F(Operators, LoadChecksThatTheyAreThereAndUnchanged) {
  EXPECT_THAT([] { load(keepProgram()); },
              throwsError(VMX_UNSUPPORTED, "not registered: com.example.Keep (node 'keep')"));
  *flaw = Flaw::WrongType;
  EXPECT_THAT([&] { loadKeep(); }, throwsError(VMX_OPERATOR_FAILED, "other result types"));
  *flaw = Flaw::NoType;
  EXPECT_THAT([&] { loadKeep(); }, throwsError(VMX_OPERATOR_FAILED, "must give output 0 a known dtype"));
}

TEST_F(Operators, LiveAsLongAsAContextNeedsThem) {
  {
    const Context context(loadKeep());
    EXPECT_EQ(flaw.use_count(), 2);
  }
  EXPECT_EQ(flaw.use_count(), 1);
}

TEST_F(Operators, BadDefinitionsAreRefused) {
  Keep implementation(flaw);
  const vmx_operator good = implementation.define("com.example", "Keep");
  Options options;
  const auto adding = [&](vmx_operator definition) {
    return [&options, definition] { check(vmx_options_add_operator(options.get(), &definition)); };
  };
  EXPECT_THAT(adding({}), throwsError(VMX_INVALID_ARGUMENT, "api_version 0"));
  EXPECT_THAT(adding({VMX_API_VERSION, "com.example", "Keep"}), throwsError(VMX_INVALID_ARGUMENT, "needs infer_types"));
  adding(good)();
  EXPECT_THAT(adding(good), throwsError(VMX_INVALID_ARGUMENT, "registered twice"));
}

TEST_F(Operators, DryRunCallsTheShapeFunctionOnlyWithData) {
  Context context(loadKeep());
  const std::vector<float> x = {1, 0, 1};
  EXPECT_THAT(context.dryRun({View(x.data(), {3})}).outputs[0].shape(), ElementsAre(2));
  EXPECT_THAT([&] { context.dryRun({View(dtypeOf<float>(), nullptr, {3})}); },
              throwsError(VMX_UNSUPPORTED, "node 'keep'"));
}

TEST_F(Operators, AppearInTheProfile) {
  Context context(loadKeep());
  context.setProfiling(true);
  keep(context, {1});
  EXPECT_STREQ(context.profile().at(0)->kernel, "com.example.Keep");
}

TEST_F(Operators, ComeFromAPlugin) {
  Context context(load(keepProgram(), Options().addPlugin(paths::kExamplePlugin)));
  EXPECT_THAT(keep(context, {0, 3, 0.5, 1}), ElementsAre(3, 1));
  EXPECT_THAT([] { Options().addPlugin("absent.so"); },
              throwsError(VMX_IO_ERROR, "cannot load the plug-in 'absent.so'"));
  EXPECT_THAT([] { Options().addPlugin(paths::kLibrary); }, throwsError(VMX_INVALID_ARGUMENT, "is not a VMX plug-in"));
}

}  // namespace
}  // namespace vmx::test
