// Measures the two rates that bound a model's latency on this machine: fp32 multiply-adds, and reads from memory.

#include <sys/mman.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <barrier>
#include <chrono>
#include <cstddef>
#include <iostream>
#include <limits>
#include <memory>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr size_t kVectorBytes = 64;
#elif defined(__AVX__)
constexpr size_t kVectorBytes = 32;
#else
constexpr size_t kVectorBytes = 16;
#endif
using Vector = float __attribute__((vector_size(kVectorBytes)));

/// Hides a value from the optimiser, which must then compute it and may assume nothing of it.
void opaque(Vector& value) { asm volatile("" : "+v"(value)); }

/// The shortest of several times, in seconds, that `threads` threads take to each call work(thread).
template <typename Work>
double bestTime(size_t threads, Work work) {
  constexpr int kRepeats = 20;
  using Clock = std::chrono::steady_clock;
  double best = std::numeric_limits<double>::infinity();
  Clock::time_point start;
  std::barrier begin(static_cast<ptrdiff_t>(threads), [&]() noexcept { start = Clock::now(); });
  std::barrier end(static_cast<ptrdiff_t>(threads), [&]() noexcept {
    best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count());
  });
  std::vector<std::jthread> team;
  for (size_t thread = 0; thread < threads; ++thread) {
    team.emplace_back([&, thread] {
      for (int repeat = 0; repeat < kRepeats; ++repeat) {
        begin.arrive_and_wait();
        work(thread);
        end.arrive_and_wait();
      }
    });
  }
  team.clear();
  return best;
}

double flopsPerSecond(size_t threads) {
  constexpr size_t kChains = 12;  // more than the latency of an FMA times the number of its pipes
  constexpr size_t kSteps = 5'000'000;
  double seconds = bestTime(threads, [](size_t) {
    Vector factor = Vector{} + 0.999f;
    Vector term = Vector{} + 0.37f;
    opaque(factor);
    opaque(term);
    std::array<Vector, kChains> chains{};
    for (size_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
      for (Vector& chain : chains) {
        chain = chain * factor + term;
        opaque(chain);
      }
    }
  });
  return 2.0 * kVectorBytes / sizeof(float) * kChains * kSteps * threads / seconds;
}

/// The rate at which `bytes` are read over and over, from whichever level of the memory holds that many.
double bytesPerSecond(size_t threads, size_t bytes) {
  constexpr size_t kStreams = 4;  // one stream alone does not keep enough misses in flight
  constexpr size_t kBytesPerRepeat = size_t{256} << 20;
  constexpr size_t kHugePage = size_t{2} << 20;
  size_t streamLength = std::max<size_t>(1, bytes / kVectorBytes / kStreams / threads);
  size_t length = streamLength * kStreams * threads;
  size_t passes = std::max<size_t>(1, kBytesPerRepeat / (length * kVectorBytes));

  struct alignas(kHugePage) Page {
    std::array<Vector, kHugePage / kVectorBytes> vectors;
  };
  size_t pageCount = (length * kVectorBytes + kHugePage - 1) / kHugePage;
  auto pages = std::make_unique_for_overwrite<Page[]>(pageCount);
  madvise(pages.get(), pageCount * kHugePage, MADV_HUGEPAGE);
  auto* data = reinterpret_cast<Vector*>(pages.get());
  std::fill_n(data, length, Vector{} + 1.0f);

  double seconds = bestTime(threads, [&](size_t thread) {
    const Vector* part = data + thread * kStreams * streamLength;
    for (size_t pass = 0; pass < passes; ++pass) {
      for (size_t at = 0; at < streamLength; ++at) {
#pragma GCC unroll 4
        for (size_t stream = 0; stream < kStreams; ++stream) {
          Vector value = *static_cast<const volatile Vector*>(&part[stream * streamLength + at]);
          opaque(value);
        }
      }
    }
  });
  return static_cast<double>(passes * length * kVectorBytes) / seconds;
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Prints this machine's peak fp32 FLOP/s or, with --read, its read bandwidth in bytes/s.");
  size_t threads = 1;
  size_t bytes = 0;
  app.add_option("--threads", threads, "Threads that work at once")->check(CLI::PositiveNumber);
  app.add_option("--read", bytes, "Bytes that are read over and over")->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);
  std::cout << (bytes ? bytesPerSecond(threads, bytes) : flopsPerSecond(threads)) << '\n';
}
