#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "vm/cuda/driver.h"

namespace vmx::cuda {

struct Kernel {
  FunctionHandle function = nullptr;
  uint32_t threads = 0;
  uint32_t sharedBytes = 0;
};

/// Launches, in order, that the driver has not been given yet.
class Batch {
 public:
  /// The first `addresses` of the parameters are buffers.
  void add(const Kernel& kernel, uint32_t site, uint32_t blocks, std::span<const int64_t> parameters, size_t addresses);
  void clear();
  size_t size() const { return launches_.size(); }

  /// A hash of which kernels run at which sites.
  uint64_t route() const { return route_; }
  /// A hash of the route, the grids and the integers.
  uint64_t shape() const { return shape_; }
  bool hasRouteOf(const Batch& other) const;
  /// For batches of one route.
  bool agreesWith(const Batch& other, size_t index) const;

  /// It points into the batch, until the next call.
  KernelNode node(size_t index);
  void launch(StreamHandle stream);

 private:
  struct Launch {
    const Kernel* kernel;
    uint32_t blocks;
    size_t first, count;  // among the parameters
  };

  std::vector<Launch> launches_;
  std::vector<int64_t> parameters_;
  std::vector<void*> pointers_;
  uint64_t route_ = 0;
  uint64_t shape_ = 0;
};

}  // namespace vmx::cuda
