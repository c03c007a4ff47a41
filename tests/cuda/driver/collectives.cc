// The instructions by which the lanes of a warp exchange values.

#include "tests/cuda/driver/decode.h"

namespace standin {
namespace {

/// In the order of `mode`.
enum class Shuffle : uint8_t { Up, Down, Butterfly, Index };
enum class Vote : uint8_t { Ballot, Any, All };

void shuffle(Warp& warp, const Instruction& instruction) {
  const auto& at = instruction.operands;
  Lanes result;
  Lanes hasSource;
  Mask undefined = warp.undefined[at[2]] | warp.undefined[at[3]];
  warp.forEachLane([&](int lane) {
    const auto distance = static_cast<int>(warp.values[at[2]][lane] & 31);
    const auto segment = static_cast<int>(warp.values[at[3]][lane] >> 8 & 31);
    const int bound = (lane & segment) | (static_cast<int>(warp.values[at[3]][lane] & 31) & ~segment);
    const auto mode = static_cast<Shuffle>(instruction.mode);
    int from = mode == Shuffle::Up          ? lane - distance
               : mode == Shuffle::Down      ? lane + distance
               : mode == Shuffle::Butterfly ? lane ^ distance
                                            : (lane & segment) | (distance & ~segment);
    const bool isBeyond = mode == Shuffle::Up ? from < bound : from > bound;
    if (isBeyond) from = lane;
    hasSource[lane] = isBeyond ? 0 : 1;
    result[lane] = warp.values[at[1]][from];
    undefined |= Mask{has(warp.undefined[at[1]] | ~warp.active, from)} << lane;
  });
  warp.write(at[0], result, undefined);
  if (instruction.secondResult != kSink) warp.write(instruction.secondResult, hasSource, 0);
}

void addLanes(Warp& warp, const Instruction& instruction) {
  uint64_t sum = 0;
  warp.forEachLane([&](int lane) { sum += warp.values[instruction.operands[1]][lane]; });
  Lanes result;
  result.fill(sum);
  warp.write(instruction.operands[0], result,
             (warp.undefined[instruction.operands[1]] & warp.active) != 0 ? kAllLanes : 0);
}

void vote(Warp& warp, const Instruction& instruction) {
  warp.requireDefined(instruction.operands[1], "a vote");
  const Mask ayes = warp.truthOf(instruction.operands[1]) & warp.active;
  const auto mode = static_cast<Vote>(instruction.mode);
  Lanes result;
  result.fill(mode == Vote::Ballot ? ayes : Mask{mode == Vote::Any ? ayes != 0 : ayes == warp.active});
  warp.write(instruction.operands[0], result, 0);
}

void match(Warp& warp, const Instruction& instruction) {
  warp.requireDefined(instruction.operands[1], "a key");
  const Lanes& keys = warp.values[instruction.operands[1]];
  Lanes result = {};
  warp.forEachLane([&](int lane) {
    for (int other = 0; other < kLanes; ++other) {
      result[lane] |= Mask{extended(keys[lane] ^ keys[other], instruction.type) == 0} << other & warp.active;
    }
  });
  warp.write(instruction.operands[0], result, 0);
}

void syncWarp(Warp& warp, const Instruction&) {
  if (warp.active == warp.alive) warp.block->shared.syncWarp(warp.number);
}

Meaning collective(Mnemonic& mnemonic, Instruction& instruction) {
  const std::string_view name = mnemonic.name();
  if (name == "shfl" && mnemonic.take("sync") && mnemonic.take("b32")) {
    instruction.mode = mnemonic.takeOneOf({"up", "down", "bfly", "idx"});
    return instruction.mode < 0 ? Meaning() : Meaning{shuffle, 5};
  }
  if (name == "vote" && mnemonic.take("sync")) {
    instruction.mode = mnemonic.takeOneOf({"ballot", "any", "all"});
    return instruction.mode >= 0 && mnemonic.take(instruction.mode == 0 ? "b32" : "pred") ? Meaning{vote, 3}
                                                                                          : Meaning();
  }
  if (name == "match" && mnemonic.take("any") && mnemonic.take("sync")) {
    instruction.type = mnemonic.takeType();
    return instruction.type.bits < 32 ? Meaning() : Meaning{match, 3};
  }
  if (name == "redux" && mnemonic.take("sync") && mnemonic.take("add") && mnemonic.take("s32")) return {addLanes, 3};
  if (name == "bar" && mnemonic.take("warp") && mnemonic.take("sync")) return {syncWarp, 1};
  return {};
}

}  // namespace

Meaning decodeCollective(Mnemonic& mnemonic, Instruction& instruction) {
  const Meaning meaning = collective(mnemonic, instruction);
  if (meaning.run != nullptr) instruction.flow = Flow::Members;
  return meaning;
}

}  // namespace standin
