#include "format/file.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <array>
#include <csignal>
#include <cstring>
#include <numeric>

#include "format/reader.h"
#include "tests/support/matchers.h"
#include "tests/support/program_builder.h"
#include "tests/support/temporary_folder.h"

namespace vmx::test {
namespace {

std::vector<std::byte> contentsOf(const std::filesystem::path& path) {
  const Mapping file = Mapping::ofFile(path);
  return {file.bytes().begin(), file.bytes().end()};
}

class File : public testing::Test {
 protected:
  void writeWeights(const std::vector<std::vector<float>>& weights) const {
    ProgramBuilder builder;
    for (const std::vector<float>& weight : weights) builder.addWeight(weight);
    builder.write(path);
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder / "model.vmx";
};

TEST_F(File, SameInputGivesSameBytes) {
  sumProgram().write(path);
  sumProgram().write(folder / "again.vmx");
  EXPECT_EQ(contentsOf(path), contentsOf(folder / "again.vmx"));
}

TEST_F(File, StoresEqualWeightsOnce) {
  writeWeights({{1, 2}, {3}, {}, {1, 2}});
  const ExecutableFile file(path);
  file.verifyWeights();
  const std::vector<fb::Weight>& weights = file.executable().weights;
  ASSERT_EQ(weights.size(), 4);
  EXPECT_EQ(weights[3].offset(), weights[0].offset());
  EXPECT_EQ(weights[1].offset(), kBufferAlignment);
  EXPECT_EQ(*reinterpret_cast<const float*>(file.weight(weights[1]).data()), 3);
}

TEST_F(File, WritesMoreWeightsThanOneSystemCallTakes) {
  std::vector<std::vector<float>> weights;
  for (int i = 0; i < 3000; ++i) weights.push_back({static_cast<float>(i)});
  writeWeights(weights);
  const ExecutableFile file(path);
  file.verifyWeights();
  EXPECT_EQ(*reinterpret_cast<const float*>(file.weight(file.executable().weights.back()).data()), 2999);
}

TEST_F(File, MapsLargeWeightsAtAHugePageBoundary) {
  writeWeights({std::vector<float>(kHugePageBytes, 1)});
  const ExecutableFile file(path);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(file.weight(file.executable().weights[0]).data()) % kHugePageBytes, 0);
}

TEST_F(File, RefusesEveryCut) {
  sumProgram().write(path);
  const std::vector<std::byte> bytes = contentsOf(path);
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(ExecutableFile(Bytes(bytes).first(size)), UserError) << size;
  }
}

TEST_F(File, RefusesAFlippedBitAnywhereButInPadding) {
  sumProgram().write(path);
  std::vector<std::byte> bytes = contentsOf(path);
  FileHeader header;
  std::memcpy(&header, bytes.data(), sizeof header);
  const ExecutableFile intact(path);
  const fb::ExecutableT& executable = intact.executable();

  size_t refused = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    bytes[at] ^= std::byte{1} << (at % 8);
    try {
      ExecutableFile(Bytes(bytes)).verifyWeights();
    } catch (const UserError&) {
      ++refused;
    }
    bytes[at] ^= std::byte{1} << (at % 8);
  }
  EXPECT_EQ(refused, sizeof header + header.programSize + executable.weight_segment->size() +
                         executable.images[0]->segment->size());
}

TEST_F(File, NamesWhatIsWrongWithIt) {
  const auto open = [&] { const ExecutableFile file(path); };
  EXPECT_THAT(open, failsWith(ErrorKind::Io, "model.vmx': No such file"));
  writeFile(path, {});
  EXPECT_THAT(open, failsWith(ErrorKind::InvalidModel, "is not a VMX executable"));
  const FileHeader newer{.formatVersion = kFormatVersion + 1};
  writeFile(path, std::array<Bytes, 1>{std::as_bytes(std::span(&newer, 1))});
  EXPECT_THAT(open, failsWith(ErrorKind::Unsupported, "has format version 2"));
  EXPECT_THAT([&] { const ExecutableFile file(folder.path()); }, failsWith(ErrorKind::Io, "not a regular file"));
}

TEST_F(File, FailedWriteLeavesTheOldFileAndNothingElse) {
  sumProgram().write(path);
  const std::vector<std::byte> before = contentsOf(path);
  rlimit original = {};
  getrlimit(RLIMIT_FSIZE, &original);
  const rlimit small = {100'000, original.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_THAT([&] { writeWeights({std::vector<float>(100'000, 1)}); }, failsWith(ErrorKind::Io, "cannot write"));
  setrlimit(RLIMIT_FSIZE, &original);
  std::signal(SIGXFSZ, handler);

  EXPECT_EQ(contentsOf(path), before);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST_F(File, RewritingDoesNotDisturbAMappedFile) {
  writeWeights({{1}});
  const ExecutableFile mapped(path);
  writeWeights({{2}});
  EXPECT_EQ(*reinterpret_cast<const float*>(mapped.weight(mapped.executable().weights[0]).data()), 1);
}

TEST_F(File, RefusesToReplaceWhatIsNoFile) {
  EXPECT_THAT([&] { writeFile(folder.path(), {}); }, failsWith(ErrorKind::Io, "not a regular file"));
  EXPECT_THAT([&] { writeFile(folder / "missing/out.vmx", {}); }, failsWith(ErrorKind::Io, "No such file"));
}

}  // namespace
}  // namespace vmx::test
