#include "vm/cuda/batch.h"

#include <algorithm>
#include <bit>

namespace vmx::cuda {
namespace {

void mix(uint64_t& hash, uint64_t value) { hash = (std::rotl(hash, 29) ^ value) * 0x9e3779b97f4a7c15; }

}  // namespace

void Batch::add(const Kernel& kernel, uint32_t site, uint32_t blocks, std::span<const int64_t> parameters,
                size_t addresses) {
  launches_.push_back({&kernel, blocks, parameters_.size(), parameters.size()});
  parameters_.insert(parameters_.end(), parameters.begin(), parameters.end());
  mix(route_, reinterpret_cast<uint64_t>(&kernel));
  mix(route_, site);
  mix(shape_, route_ + blocks);
  for (const int64_t value : parameters.subspan(addresses)) mix(shape_, value);
}

void Batch::clear() {
  launches_.clear();
  parameters_.clear();
  route_ = shape_ = 0;
}

bool Batch::hasRouteOf(const Batch& other) const {
  return route_ == other.route_ && std::ranges::equal(launches_, other.launches_, {}, &Launch::kernel, &Launch::kernel);
}

bool Batch::agreesWith(const Batch& other, size_t index) const {
  const Launch& launch = launches_[index];
  const int64_t* first = parameters_.data() + launch.first;
  return launch.blocks == other.launches_[index].blocks &&
         std::equal(first, first + launch.count, other.parameters_.data() + launch.first);
}

KernelNode Batch::node(size_t index) {
  const Launch& launch = launches_[index];
  pointers_.resize(launch.count);
  for (size_t i = 0; i < launch.count; ++i) pointers_[i] = &parameters_[launch.first + i];
  return {.function = launch.kernel->function,
          .gridX = launch.blocks,
          .blockX = launch.kernel->threads,
          .sharedBytes = launch.kernel->sharedBytes,
          .parameters = pointers_.data()};
}

void Batch::launch(StreamHandle stream) {
  for (size_t i = 0; i < size(); ++i) {
    const KernelNode at = node(i);
    driver().launchKernel(at.function, at.gridX, 1, 1, at.blockX, 1, 1, at.sharedBytes, stream, at.parameters, nullptr);
  }
}

}  // namespace vmx::cuda
