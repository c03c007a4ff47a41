#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "compiler/codegen/code.h"

// What a GPU adds to the builder. Pointers are generic, and LLVM finds out which memory each points to. `load` and
// `store` need their elements' own alignment, and take a vector element by element.
namespace vmx::compiler::cuda {

inline constexpr int kWarp = 32;
/// The widest access to memory.
inline constexpr int kVectorBytes = 16;

enum class Effect : uint8_t {
  None,    // may be moved, merged and dropped
  Warp,    // all of a warp run it together; it keeps its order among others of its sort, but touches no memory
  Memory,  // the same, and no access to memory moves across it
};

/// Inline PTX. In `text`, $0, $1, ... are the results and then the operands, which are scalars of 16 bits or more. A
/// plain number is an int32 or a float32.
std::vector<Val> assembly(Code& code, const std::string& text, std::span<const Kind> results,
                          std::span<const Val> operands, Effect effect);

// As int64s, of which LLVM knows the ranges.
Val threadNumber(Code& code, int threads);
Val blockNumber(Code& code);

/// The block's shared memory, aligned to 128.
Val sharedMemory(Code& code);
/// What PTX takes for a pointer into shared memory: an int32.
Val sharedAddress(Val pointer);
/// What PTX takes for a pointer into a buffer or the scratch: an int64.
Val globalAddress(Val pointer);

/// One access, of up to 16 bytes, at a multiple of its size.
Val loadVector(Val pointer, Kind kind, int lanes);
void storeVector(Val pointer, Val value);
/// A vector of these scalars, or the one scalar.
Val vectorOf(std::span<const Val> lanes);

/// Starts to copy 16 aligned bytes from a buffer to shared memory, or zeros unless `isWanted`. Then `from` may point
/// anywhere.
void startCopy(Val to, Val from, Val isWanted);
/// Makes a group of the copies that this thread has started since the last one.
void commitCopies(Code& code);
/// Waits for all of this thread's groups but the latest `pending`.
void awaitCopies(Code& code, int pending);

/// All of the block's threads must reach it.
void syncBlock(Code& code);
void syncWarp(Code& code);

// All 32 threads of a warp must reach these. They take scalars of any kind but pointers.
Val shuffleXor(Val x, Val bits);
/// The first `distance` lanes keep their own.
Val shuffleUp(Val x, Val distance);
/// An int32 with a bit for each lane in which `condition` holds.
Val ballot(Val condition);

/// An int32 with a bit for each lane whose `x`, an int64, is that of this lane.
Val lanesMatching(Val x);

Val countOnes(Val bits);

// On an int32 or an int64 in memory, which they return as it was. They order nothing else.
Val atomicAdd(Val pointer, Val value);
Val atomicExchange(Val pointer, Val value);
Val atomicMax(Val pointer, Val value);
Val compareAndSwap(Val pointer, Val expected, Val value);

}  // namespace vmx::compiler::cuda
