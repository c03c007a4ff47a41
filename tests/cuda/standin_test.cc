// Each check of the stand-in driver fires on a planted fault, and stays quiet on the mended kernel.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <set>
#include <string>

#include "tests/cuda/driver/api.h"

namespace {

using testing::HasSubstr;

constexpr unsigned kThreads = 64;
using Words = std::array<uint32_t, kThreads>;

// A body finds its thread's number in %r0, and the addresses of its words of global and shared memory in %rd1 and %r1.
constexpr const char* kHead = R"(.version 7.0
.target sm_80
.address_size 64
.extern .shared .align 16 .b8 memory[];
.visible .entry kernel(.param .u64 words) {
.reg .pred %p<2>; .reg .b32 %r<9>; .reg .b64 %rd<3>;
mov.u32 %r0, %tid.x; ld.param.u64 %rd0, [words]; mad.wide.u32 %rd1, %r0, 4, %rd0;
mov.u32 %r2, memory; mad.lo.s32 %r1, %r0, 4, %r2;
)";

class StandIn : public testing::Test {
 protected:
  void SetUp() override {
    standinReset();
    CuHandle context = 0;
    ASSERT_EQ(cuInit(0), 0);
    ASSERT_EQ(cuDevicePrimaryCtxRetain(&context, 0), 0);
    ASSERT_EQ(cuCtxPushCurrent_v2(context), 0);
    ASSERT_EQ(cuMemAlloc_v2(&memory, sizeof words), 0);
  }

  bool launch(const std::string& body, unsigned blocks = 1, CuHandle stream = 0) {
    const std::string text = kHead + body + "ret; }";
    CuHandle module = 0;
    CuHandle kernel = 0;
    void* parameter = &memory;
    return cuModuleLoadDataEx(&module, text.c_str(), 0, nullptr, nullptr) == 0 &&
           cuModuleGetFunction(&kernel, module, "kernel") == 0 &&
           cuLaunchKernel(kernel, blocks, 1, 1, kThreads, 1, 1, sizeof words, stream, &parameter, nullptr) == 0;
  }

  /// The stand-in's report, which is empty if all went well. The kernel's results are then in `words`.
  std::string run(const std::string& body, bool clears = true, unsigned blocks = 1, int seed = 0) {
    standinReset();
    standinSet("seed", seed);
    const bool failed = (clears && cuMemsetD8Async(memory, 0, sizeof words, 0) != 0) || !launch(body, blocks) ||
                        cuMemcpyDtoHAsync_v2(words.data(), memory, sizeof words, 0) != 0;
    return failed ? standinLastReport() : "";
  }

  uint64_t memory = 0;
  Words words = {};
};

TEST_F(StandIn, RefusesWhatItDoesNotKnow) {
  EXPECT_THAT(run("sad.u32 %r3, %r0, %r0, %r0;"), HasSubstr("unknown instruction"));
  EXPECT_THAT(run("add.sat.s32 %r3, %r0, %r0;"), HasSubstr("unknown instruction"));
  EXPECT_EQ(run("add.s32 %r3, %r0, %r0;"), "");
}

TEST_F(StandIn, FindsAccessesOutOfBounds) {
  EXPECT_THAT(run("st.global.u32 [%rd1+4], %r0;"), HasSubstr("out of bounds"));
  EXPECT_THAT(run("ld.global.u32 %r3, [%rd1+-4];"), HasSubstr("out of bounds"));
  EXPECT_THAT(run("st.shared.u32 [%r1+4], %r0;"), HasSubstr("out of bounds"));
  EXPECT_EQ(run("st.global.u32 [%rd1], %r0;"), "");
  EXPECT_EQ(words[63], 63);
}

TEST_F(StandIn, FindsMisalignedAccesses) {
  EXPECT_THAT(run("ld.global.v2.u32 {%r3, %r4}, [%rd0+4];"), HasSubstr("misaligned"));
  EXPECT_EQ(run("ld.global.v2.u32 {%r3, %r4}, [%rd0+8];"), "");
}

TEST_F(StandIn, FindsUninitialisedValues) {
  const std::string branches = "ld.global.u32 %r3, [%rd1]; setp.eq.u32 %p0, %r3, 0; @%p0 ret;";
  EXPECT_THAT(run(branches, false), HasSubstr("uninitialised value is used as a condition"));
  EXPECT_THAT(run("ld.shared.u32 %r3, [%r1]; st.global.u32 [%rd1], %r3;"), HasSubstr("host is uninitialised"));
  EXPECT_EQ(run(branches), "");
}

TEST_F(StandIn, FindsRacesInSharedMemory) {
  const std::string writes = "st.shared.u32 [%r1], %r0;";
  const std::string reads = "xor.b32 %r3, %r1, 128; ld.shared.u32 %r4, [%r3]; st.global.u32 [%rd1], %r4;";
  EXPECT_THAT(run(writes + reads), HasSubstr("race"));
  EXPECT_THAT(run(writes + "bar.warp.sync -1;" + reads), HasSubstr("race"));
  EXPECT_THAT(run(writes + "bar.sync 0;" + reads + writes), HasSubstr("race"));
  EXPECT_EQ(run(writes + "bar.sync 0;" + reads), "");
  EXPECT_EQ(words[1], 33);
}

TEST_F(StandIn, FindsRacesBetweenBlocks) {
  const std::string writes = "st.global.u32 [%rd1], %r0;";
  const std::string reads = "ld.global.u32 %r3, [%rd1];";
  const std::string inFirstBlock = "mov.u32 %r4, %ctaid.x; setp.eq.u32 %p0, %r4, 0; @%p0 ";
  EXPECT_THAT(run(writes, true, 2), HasSubstr("race"));
  for (int seed = 0; seed < 4; ++seed)
    EXPECT_THAT(run(reads + inFirstBlock + writes, true, 2, seed), HasSubstr("race"));
  EXPECT_EQ(run(reads, true, 2), "");
  EXPECT_EQ(run(inFirstBlock + writes, true, 2), "");
  EXPECT_EQ(run("atom.global.add.u32 %r3, [%rd1], 1;", true, 5), "");
  EXPECT_EQ(words[9], 5);
}

TEST_F(StandIn, RunsBlocksInTheOrderOfItsSeed) {
  auto lastBlock = [&](int seed) {
    EXPECT_EQ(run("mov.u32 %r4, %ctaid.x; atom.global.exch.b32 %r3, [%rd1], %r4;", true, 16, seed), "");
    return words[0];
  };
  std::set<uint32_t> all;
  for (int seed = 0; seed < 8; ++seed) all.insert(lastBlock(seed));
  EXPECT_GT(all.size(), 2);
  EXPECT_EQ(lastBlock(3), lastBlock(3));
}

TEST_F(StandIn, FindsRacesBetweenStreams) {
  CuHandle first = 0;
  CuHandle second = 0;
  CuHandle written = 0;
  ASSERT_EQ(cuStreamCreate(&first, 1) | cuStreamCreate(&second, 1) | cuEventCreate(&written, 0), 0);
  for (const bool isOrdered : {true, false}) {
    ASSERT_TRUE(launch("st.global.u32 [%rd1], %r0;", 1, first));
    ASSERT_EQ(cuEventRecord(written, first), 0);
    if (isOrdered) cuStreamWaitEvent(second, written, 0);
    ASSERT_TRUE(launch("ld.global.u32 %r3, [%rd1];", 1, second));
    EXPECT_EQ(cuCtxSynchronize() == 0, isOrdered);
  }
  EXPECT_THAT(standinLastReport(), HasSubstr("race"));
}

TEST_F(StandIn, FindsCopiesThatWereNotAwaited) {
  const std::string copies = "cp.async.ca.shared.global [%r1], [%rd1], 4; cp.async.commit_group;";
  EXPECT_THAT(run(copies + "cp.async.wait_group 1; ld.shared.u32 %r3, [%r1];"), HasSubstr("not yet awaited"));
  EXPECT_EQ(run(copies + "cp.async.wait_group 0; ld.shared.u32 %r3, [%r1];"), "");
}

TEST_F(StandIn, FindsAWarpThatPartsAtAShuffle) {
  const std::string shuffles = "shfl.sync.bfly.b32 %r3, %r0, 1, 31, -1; st.global.u32 [%rd1], %r3;";
  EXPECT_THAT(run("setp.lt.u32 %p0, %r0, 7; @%p0 bra past;" + shuffles + "past: bar.sync 0;"), HasSubstr("deadlock"));
  EXPECT_EQ(run(shuffles), "");
  EXPECT_EQ(words[34], 35);
}

TEST_F(StandIn, LoadsMatricesAsTheManualLaysThemOut) {
  // The 16-bit elements of shared memory hold their own numbers.
  const std::string fills =
      "mad.lo.s32 %r3, %r0, 0x20002, 0x10000; st.shared.u32 [%r1], %r3; bar.sync 0;"
      "and.b32 %r4, %r0, 7; mad.lo.s32 %r4, %r4, 16, %r2; ldmatrix.sync.aligned.m8n8.x1";
  const std::string stores = ".shared.b16 {%r5}, [%r4]; st.global.u32 [%rd1], %r5;";
  ASSERT_EQ(run(fills + stores), "");
  EXPECT_EQ(words[6], 13 << 16 | 12);  // row 1, columns 4 and 5
  ASSERT_EQ(run(fills + ".trans" + stores), "");
  EXPECT_EQ(words[6], 41 << 16 | 33);  // rows 4 and 5, column 1
}

TEST_F(StandIn, DefersWorkUntilSomethingWaits) {
  void* pinned = nullptr;
  ASSERT_EQ(cuMemHostAlloc(&pinned, 1, 0), 0);
  ASSERT_EQ(cuMemsetD8Async(memory, 7, 1, 0), 0);
  ASSERT_EQ(cuMemcpyDtoHAsync_v2(pinned, memory, 1, 0), 0);
  EXPECT_NE(*static_cast<uint8_t*>(pinned), 7);
  ASSERT_EQ(cuStreamSynchronize(0), 0);
  EXPECT_EQ(*static_cast<uint8_t*>(pinned), 7);
  EXPECT_EQ(cuMemFreeHost(pinned), 0);
}

TEST_F(StandIn, KeepsTheTwoMemoriesApart) {
  EXPECT_DEATH(words[0] = *reinterpret_cast<volatile uint32_t*>(memory), "");
  EXPECT_NE(cuMemsetD8Async(reinterpret_cast<uint64_t>(words.data()), 0, 1, 0), 0);
  ASSERT_EQ(cuMemFree_v2(memory), 0);
  EXPECT_THAT(run(""), HasSubstr("freed memory"));
}

}  // namespace
