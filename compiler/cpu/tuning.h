// The numbers that the CPU's schedules are tuned by, each with its trade-off. The shapes of tiles are in isa/.

#pragma once

#include <cstddef>
#include <cstdint>

namespace vmx::compiler {

namespace tuning {

// Matmuls and convolutions.

/// The terms that a microkernel adds up from zero before it adds them to its sums in memory. Fewer round less, and each
/// such addition costs as much as one more term.
inline constexpr int64_t kChainLength = 128;
/// The same for dot products, which other libraries sum in several lanes and so more exactly.
inline constexpr int64_t kVectorChainLength = 32;
/// The rows of a panel that all tiles of a work item pass over before the next ones. They take 96 KB, which leaves a
/// second-level cache room for the next block and the left operand.
inline constexpr int64_t kDepthBlock = 384;
/// The depth blocks that are added up before their sum goes to a total, which keeps the error of deep sums down.
inline constexpr int64_t kDepthBlocksInGroup = 32;
/// The most tiles in a matmul's work item. More read the weights less often, and their sums must fit the cache.
inline constexpr int64_t kTilesInItem = 32;
/// The fewest, when rows are cut to feed many threads. With fewer, loading the weights takes longer than using them.
inline constexpr int64_t kFewestTilesInItem = 2;
/// Up to this many tiles, a matmul is bound by reading float32 weights from memory; with 16 bits, up to half as many.
inline constexpr int64_t kStreamedTiles = 4;
/// Zipping a panel for a matrix instruction costs what two tiles save by it. From this many on, each has 4 rows or
/// more.
inline constexpr int64_t kFewestTilesToZip = 4;
/// A function with more weights than this finds none of them near a core in its next run, and so streams them.
inline constexpr int64_t kMostCachedWeightBytes = 4 << 20;
/// The most weights of a loop whose matmuls are cells. More are streamed.
inline constexpr size_t kMostCellWeightBytes = 10 << 20;
/// A cell whose gates do not end with a panel is one work item for each block of rows, up to this many weights. With
/// more, its matmul is shared among the threads, and a second stage does the rest.
inline constexpr int64_t kMostWeightsInWholeCell = 64 << 10;
/// Where a tile covers a panel in several register blocks, a step is so short that this many share one fetch.
inline constexpr int kStepsPerFetch = 4;
/// The rows of a work item that rounds its left operand to bytes. They are rounded once for all its thread's panels.
inline constexpr int64_t kRoundedRowsInItem = 96;
/// Up to this many rows or columns, and from this depth on, dot products are quicker than packing the other operand.
inline constexpr int64_t kMostDots = 4;
inline constexpr int64_t kShallowestDot = 32;
/// From this depth on, a panel that is mostly padding leaves the cache.
inline constexpr int64_t kDeepestNarrowPanel = 4096;
/// A shallower product gains nothing from rounding its operands, and is often one of positions or coordinates.
inline constexpr int64_t kShallowestRounded = 16;
/// Rounding a row to int16 takes two passes over it, and scaling its sums one over those. With fewer columns or less
/// depth, these cost what the quicker products save.
inline constexpr int64_t kFewestShortColumns = 128;
inline constexpr int64_t kShallowestShorts = 64;
/// The most output pixels in a direct convolution's work item, whose sums and tables must fit the cache.
inline constexpr int64_t kPixelsInItem = 240;
/// With fewer channels, a loop over those of one tap is too short, and each element of a window is addressed by itself.
inline constexpr int64_t kFewestChannelsForRuns = 5;
/// From this length on, a row of taps over so few channels is worth a copy of the image in which it is one run.
inline constexpr int64_t kShortestRunOfTaps = 12;

// Winograd's algorithms.

/// With fewer channels, the transforms cost more than the multiplications that they save.
inline constexpr int64_t kFewestWinogradChannels = 8;
/// What a direct product of bfloat16 weighs against one of Winograd's, which are float32. It is under a half, because
/// the cost model leaves out a part of the transforms' time.
inline constexpr int64_t kBrainFloatCostPercent = 38;
/// The patches that are transformed at once while all the weights stay in the cache: one tile on AVX-512, two on AVX2.
inline constexpr int64_t kPatchesInBlock = 12;
/// A tile of fewer patches waits for its own sums, so cutting them finer gains no time.
inline constexpr int64_t kFewestPatchesInItem = 4;

// Pipelines.

/// The most weights of a convolution in a pipeline. Those of two stay in the cache beside the rows.
inline constexpr int64_t kMostPipelinedWeights = 32 << 10;
/// The most and the fewest pixels that one call of a pipeline's convolution computes. Line buffers grow with the first,
/// and the share of the calls' set-up with the second's inverse.
inline constexpr int64_t kPixelsInPipelineUnit = 120;
inline constexpr int64_t kFewestPixelsInPipelineUnit = 24;

/// Where each work item repeats some work, a thread gets one item, and one more for each this many blocks or units, so
/// that a slow thread can still be helped.
inline constexpr int64_t kUnitsInLongItem = 32;
inline constexpr int64_t kMostLongItemsPerThread = 8;

// Attention.

/// The tiles of queries whose scores exist at one time. More read the keys less often, and skip fewer hidden ones.
inline constexpr int64_t kTilesInQueryBlock = 4;
/// The most blocks of queries in a work item.
inline constexpr int64_t kQueryBlocksInItem = 8;
/// The keys or features in a depth block of attention. So many rows of a panel fit the first-level cache.
inline constexpr int64_t kAttentionDepthBlock = 128;
/// With fewer queries, packing the keys and values costs more than it saves.
inline constexpr int64_t kFewestPackedQueries = 4;
/// In decoding, the keys are cut into parts of about this many, up to kMostKeyParts, while there are fewer work items
/// than kEnoughItems. Below kFewDecodingItems even a short cache is cut, since two threads would not share the heads
/// evenly. From there on the parts are twice as long, since each has to start its stream anew.
inline constexpr int64_t kKeysInPart = 512;
inline constexpr int64_t kMostKeyParts = 16;
inline constexpr int64_t kFewDecodingItems = 12;

/// A sum is cut into parts by its sizes alone, so that its bits do not depend on the threads. Cutting stops at this
/// many work items, which feed a large server.
inline constexpr int64_t kEnoughItems = 64;

// Loop nests.

/// The elements in a work item of elementwise work: enough to hide the item's set-up.
inline constexpr int64_t kElementsInItem = 2048;
/// A constant of up to this many elements is folded by code that is not optimised. That takes some nanoseconds for
/// each, where optimising takes several milliseconds.
inline constexpr int64_t kMostUnoptimizedElements = 1 << 20;
/// The results in a work item of a reduction whose lanes hold different results.
inline constexpr int64_t kReducedResultsInItem = 64;
/// A reduction down many columns reads this many rows side by side, and this many columns of each, which is a page.
inline constexpr int64_t kStreamedRows = 16;
inline constexpr int64_t kStreamedColumns = 1024;
/// The fewest terms in a part of a reduction to few results: several microseconds, against a launch that joins them.
inline constexpr int64_t kTermsInPart = 64 << 10;
/// The vectors that go through a reduction together, so that its additions do not wait for one another.
inline constexpr int kVectorsInReduction = 4;
/// A reduced axis that is shorter would leave too many lanes idle to take them.
inline constexpr int64_t kShortestReducedVector = 8;
/// Beside a longer row, combining the lanes of its total by themselves costs little.
inline constexpr int64_t kLongestFoldedRow = 1024;
/// The output positions in a tile of a pool or a depthwise convolution: enough to keep the multipliers busy, with
/// registers to spare for a row of weights. A work item has at most kWindowTilesInItem such tiles.
inline constexpr int64_t kWindowTileOutputs = 8;
inline constexpr int64_t kWindowTilesInItem = 32;
/// The most work in an epilogue that is written out for each of those positions. Beside more, a loop costs little.
inline constexpr int64_t kMostUnrolledFlops = 8;
/// A row of taps is unrolled, so a longer one would make too much code.
inline constexpr int64_t kMostTapsInRow = 32;
/// Up to this stride, loading all that lies between the lanes' elements is quicker than gathering them.
inline constexpr int64_t kLongestShuffledStride = 4;
/// The rows that a scan takes side by side. More read longer stretches of memory, and fewer feed more threads.
inline constexpr int64_t kScannedRowsInItem = 512;
/// A work item of a transpose is a square of this side, whose cache lines fit the first-level cache.
inline constexpr int64_t kTransposedSide = 64;

}  // namespace tuning

}  // namespace vmx::compiler
