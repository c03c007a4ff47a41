// A program on ONNX Runtime's C++ header, linked with VMX's library.

#include <gmock/gmock.h>
#include <onnxruntime_cxx_api.h>

#include <filesystem>
#include <future>
#include <numeric>
#include <thread>

namespace vmx::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// The main build compiles them, so that a build without the compiler can run these tests too.
Ort::Session open(const char* name, const Ort::SessionOptions& options = {}) {
  static const Ort::Env kEnvironment(ORT_LOGGING_LEVEL_WARNING, "tests");
  return {kEnvironment, (std::filesystem::path(VMX_COMPILED_MODELS) / name).c_str(), options};
}

template <typename T>
Ort::Value view(std::vector<T>& elements, const std::vector<int64_t>& shape) {
  return Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault), elements.data(),
                                  elements.size(), shape.data(), shape.size());
}

template <typename T = float>
std::vector<T> elementsOf(const auto& value) {
  const T* data = value.template GetTensorData<T>();
  return {data, data + value.GetTensorTypeAndShapeInfo().GetElementCount()};
}

std::string failureOf(const auto& call, OrtErrorCode code) {
  try {
    call();
  } catch (const Ort::Exception& error) {
    EXPECT_EQ(error.GetOrtErrorCode(), code);
    return error.what();
  }
  return "no failure";
}

constexpr std::array kInputs = {"past", "rows"};
constexpr std::array kOutputs = {"present", "total"};

TEST(Ort, DescribesAModel) {
  const Ort::Session session = open("append.vmx");
  EXPECT_THAT(session.GetInputNames(), ElementsAre("past", "rows"));
  EXPECT_THAT(session.GetOutputNames(), ElementsAre("present", "total"));
  const Ort::TypeInfo type = session.GetOutputTypeInfo(0);
  EXPECT_EQ(type.GetTensorTypeAndShapeInfo().GetElementType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  EXPECT_THAT(type.GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(1, 2, -1, 2));
  EXPECT_STREQ(type.GetTensorTypeAndShapeInfo().GetSymbolicDimensions()[2], "all");
  Ort::AllocatorWithDefaultOptions allocator;
  const Ort::ModelMetadata metadata = open("append.vmx").GetModelMetadata();
  EXPECT_STREQ(metadata.GetCustomMetadataMapKeysAllocated(allocator).at(0).get(), "rate");
  EXPECT_STREQ(metadata.LookupCustomMetadataMapAllocated("rate", allocator).get(), "16000");
  EXPECT_EQ(metadata.LookupCustomMetadataMapAllocated("absent", allocator), nullptr);
}

TEST(Ort, ACacheThatIsFedBackOutlivesItsSessionInRowMajorOrder) {
  std::vector<float> none;
  Ort::Value cache = view(none, {1, 2, 0, 2});
  {
    Ort::Session session = open("append.vmx");
    for (int step = 0; step < 3; ++step) {
      std::vector<float> rows(4);
      std::iota(rows.begin(), rows.end(), 10.0F * static_cast<float>(step));
      const std::array inputs = {std::move(cache), view(rows, {1, 2, 1, 2})};
      cache = std::move(session.Run({}, kInputs.data(), inputs.data(), 2, kOutputs.data(), 1)[0]);
    }
  }
  EXPECT_THAT(elementsOf(cache), ElementsAre(0, 1, 10, 11, 20, 21, 2, 3, 12, 13, 22, 23));
}

TEST(Ort, ManyThreadsShareASession) {
  Ort::Session session = open("append.vmx");
  std::vector<std::jthread> threads;
  for (int64_t length = 1; length <= 4; ++length) {
    threads.emplace_back([&, length] {
      std::vector<float> ones(4 * length, 1);
      const std::array inputs = {view(ones, {1, 2, length, 2}), view(ones, {1, 2, length, 2})};
      for (int run = 0; run < 200; ++run) {
        EXPECT_THAT(elementsOf(session.Run({}, kInputs.data(), inputs.data(), 2, &kOutputs[1], 1)[0]),
                    ElementsAre(4 * length));
      }
    });
  }
}

TEST(Ort, BindsAndRunsAsynchronously) {
  Ort::Session session = open("append.vmx");
  std::vector<float> rows = {1, 2, 3, 4};
  std::vector<float> total(1);
  Ort::IoBinding binding(session);
  for (const char* name : kInputs) binding.BindInput(name, view(rows, {1, 2, 1, 2}));
  binding.BindOutput("total", view(total, {}));
  binding.BindOutput("present", Ort::MemoryInfo("Cpu", OrtDeviceAllocator, 0, OrtMemTypeDefault));
  session.Run({}, binding);
  EXPECT_EQ(total[0], 10);
  EXPECT_THAT(binding.GetOutputNames(), ElementsAre("total", "present"));
  EXPECT_THAT(elementsOf(binding.GetOutputValues()[1]), ElementsAre(1, 2, 1, 2, 3, 4, 3, 4));

  const std::array inputs = {view(rows, {1, 2, 1, 2}), view(rows, {1, 2, 1, 2})};
  Ort::Value output(nullptr);
  const Ort::RunOptions options;
  auto* done = new std::promise<size_t>;
  std::future<size_t> count = done->get_future();
  const auto tell = [](void* promise, OrtValue**, size_t outputs, OrtStatusPtr) {
    std::unique_ptr<std::promise<size_t>>(static_cast<std::promise<size_t>*>(promise))->set_value(outputs);
  };
  session.RunAsync(options, kInputs.data(), inputs.data(), 2, &kOutputs[1], &output, 1, tell, done);
  ASSERT_EQ(count.get(), 1);
  EXPECT_THAT(elementsOf(output), ElementsAre(10));
}

TEST(Ort, TakesAndGivesStringsSequencesAndMaps) {
  Ort::Session session = open("containers.vmx");
  Ort::AllocatorWithDefaultOptions allocator;
  const int64_t count = 2;
  Ort::Value words = Ort::Value::CreateTensor(allocator, &count, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  words.FillStringTensor(std::array{"two", "many"}.data(), 2);
  std::vector<float> scores = {0.25, 0.75};
  std::vector<Ort::Value> parts;
  parts.push_back(view(scores, {2}));
  const std::array inputs = {std::move(words), Ort::Value::CreateSequence(parts), view(scores, {1, 2})};
  const std::vector<Ort::Value> outputs = session.Run({}, std::array{"words", "parts", "scores"}.data(), inputs.data(),
                                                      3, std::array{"numbers", "echo", "more", "maps"}.data(), 4);
  EXPECT_THAT(elementsOf<int64_t>(outputs[0]), ElementsAre(2, -1));
  EXPECT_EQ(outputs[1].GetStringTensorElement(1), "many");
  ASSERT_EQ(outputs[2].GetCount(), 2);
  EXPECT_THAT(outputs[2].GetValue(1, allocator).GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(1, 2));
  const Ort::Value map = outputs[3].GetValue(0, allocator);
  EXPECT_EQ(map.GetValue(0, allocator).GetStringTensorElement(1), "yes");
  EXPECT_EQ(elementsOf(map.GetValue(1, allocator)), scores);
  const Ort::TypeInfo element = session.GetOutputTypeInfo(3).GetSequenceTypeInfo().GetSequenceElementType();
  EXPECT_EQ(element.GetMapTypeInfo().GetMapKeyType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
}

TEST(Ort, FailuresHaveTheirCodes) {
  EXPECT_THAT(failureOf([] { open("absent.vmx"); }, ORT_NO_SUCHFILE), HasSubstr("absent.vmx"));
  Ort::Session session = open("append.vmx");
  std::vector<float> rows(4);
  const std::array inputs = {view(rows, {1, 2, 1, 2}), view(rows, {1, 2, 1, 2})};
  Ort::RunOptions options;
  auto run = [&](size_t count) {
    return [&, count] { session.Run(options, kInputs.data(), inputs.data(), count, kOutputs.data(), 1); };
  };
  EXPECT_THAT(failureOf(run(1), ORT_INVALID_ARGUMENT), HasSubstr("input 'rows' is missing"));
  EXPECT_THAT(failureOf([&] { view(rows, {5}); }, ORT_INVALID_ARGUMENT), HasSubstr("not enough space"));
  options.SetTerminate();
  EXPECT_THAT(failureOf(run(2), ORT_FAIL), HasSubstr("cancelled"));
  EXPECT_THAT(failureOf([] { Ort::CustomOpDomain("mine"); }, ORT_NOT_IMPLEMENTED), HasSubstr("CreateCustomOpDomain"));
}

TEST(Ort, NoEntryIsNullEvenForALaterHeader) {
  const auto* entries = reinterpret_cast<void* const*>(OrtGetApiBase()->GetApi(ORT_API_VERSION + 8));
  EXPECT_EQ(std::count(entries, entries + sizeof(OrtApi) / sizeof(void*) + 100, nullptr), 0);
}

}  // namespace
}  // namespace vmx::test
