#include <gmock/gmock.h>

#include <array>
#include <filesystem>

#include "bindings/c/vmx.hpp"

namespace vmx::test {
namespace {

using testing::HasSubstr;

Session openModel(const char* name) { return Session(std::filesystem::path(VMX_COMPILED_MODELS) / name); }

TEST(Session, GroupsAFunctionsTensorsIntoValues) {
  const Session session = openModel("containers.vmx");
  const vmx_signature& signature = session.signature();
  ASSERT_EQ(signature.input_count, 3);
  ASSERT_EQ(signature.output_count, 4);
  EXPECT_STREQ(vmx_dtype_name(signature.inputs[0]->dtype), "string");
  EXPECT_EQ(signature.inputs[1]->kind, VMX_VALUE_SEQUENCE);
  EXPECT_EQ(signature.outputs[3]->kind, VMX_VALUE_MAPS);
  EXPECT_STREQ(vmx_dtype_name(signature.outputs[3]->key_dtype), "string");
}

TEST(Session, ItsStringsOutliveItAndItsInputs) {
  const auto run = [] {
    const std::string word = "a word that the model does not know";
    const vmx_string text = {word.data(), word.size()};
    const std::array<float, 2> scores = {};
    const std::array views = {View(vmx_dtype_from_name("string"), &text, {1}), View(scores.data(), {1, 2})};
    const std::array tensors = {views[0].get(), views[1].get()};
    return openModel("containers.vmx")
        .runValues(
            {{VMX_VALUE_TENSOR, 1, &tensors[0]}, {VMX_VALUE_SEQUENCE, 0, nullptr}, {VMX_VALUE_TENSOR, 1, &tensors[1]}});
  };
  const std::vector<Value> outputs = run();
  EXPECT_STREQ(static_cast<const vmx_string*>(outputs[1][0].data)->data, "a word that the model does not know");
  EXPECT_STREQ(static_cast<const vmx_string*>(outputs[3][0].data)[1].data, "yes");
}

TEST(Session, RefusesAValueOfTheWrongKind) {
  const float number = 0;
  const View view(&number, {1});
  const auto run = [&] { openModel("containers.vmx").run({{"words", view}, {"parts", view}, {"scores", view}}); };
  EXPECT_THAT(run, testing::ThrowsMessage<Error>(HasSubstr("input 'words' is float32, but the model takes string")));
  const auto twice = [&] { openModel("append.vmx").run({{"rows", view}, {"rows", view}}); };
  EXPECT_THAT(twice, testing::ThrowsMessage<Error>(HasSubstr("input 'rows' is given twice")));
}

}  // namespace
}  // namespace vmx::test
