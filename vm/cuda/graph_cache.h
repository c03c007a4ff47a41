#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <vector>

#include "vm/cuda/batch.h"
#include "vm/cuda/device.h"

namespace vmx::cuda {

/// Launches batches that recur as CUDA graphs.
///
/// A route that is seen again gets a graph for all its shapes, whose nodes are updated where they differ from the last
/// launch. That serves a length that grows at every call. A shape that keeps coming back gets a graph of its own, which
/// needs updates only where a buffer has moved. A full cache drops only graphs that have long been unused, so more
/// shapes than it holds cost updates and never a stream of instantiations.
class GraphCache {
 public:
  static constexpr size_t kMaxGraphs = 64;

  explicit GraphCache(const Device& device);

  void launch(Batch& batch, StreamHandle stream);
  void clear();

 private:
  struct Graph {
    Owned<GraphHandle> graph;
    Owned<ExecutableHandle> executable;
    std::vector<NodeHandle> nodes;
    Batch batch;  // what the nodes are set to
    bool isForOneShape = false;
    uint64_t lastUse = 0;
  };
  using Graphs = std::list<Graph>;

  struct Sighting {
    uint64_t hash = 0;
    uint64_t count = 0;
  };

  /// The graph to use, which may be new; the end if there is none.
  Graphs::iterator choose(Batch& batch);
  uint64_t countSighting(uint64_t hash);
  bool makeRoom(size_t limit);
  Graphs::iterator build(Batch& batch, bool isForOneShape);

  Device device_;
  bool isOn_;
  Graphs graphs_;  // the latest used first
  std::array<Sighting, 1024> sightings_ = {};
  uint64_t clock_ = 0;  // counts batches
};

}  // namespace vmx::cuda
