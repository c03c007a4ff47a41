#include "vm/cuda/graph_cache.h"

#include <algorithm>

#include "format/environment.h"
#include "vm/log.h"

namespace vmx::cuda {
namespace {

// Fewer launches are no slower one by one.
constexpr size_t kMinLaunches = 4;
constexpr uint64_t kSightingsOfRoute = 2;
constexpr uint64_t kSightingsOfShape = 4;
// The rest of the cache is kept for routes.
constexpr size_t kMaxGraphsWithShapes = GraphCache::kMaxGraphs * 3 / 4;
constexpr uint64_t kStaleAfter = 4096;

bool areGraphsWanted() { return switchInEnvironment("VMX_CUDA_GRAPHS").value_or(true); }

}  // namespace

GraphCache::GraphCache(const Device& device) : device_(device), isOn_(areGraphsWanted()) {}

void GraphCache::launch(Batch& batch, StreamHandle stream) {
  const auto chosen = isOn_ && batch.size() >= kMinLaunches ? choose(batch) : graphs_.end();
  if (chosen == graphs_.end()) return batch.launch(stream);
  // Out of the cache meanwhile, so that a failure leaves no graph there whose nodes are in doubt.
  Graphs inUse;
  inUse.splice(inUse.begin(), graphs_, chosen);
  for (size_t i = 0; i < batch.size(); ++i) {
    if (batch.agreesWith(chosen->batch, i)) continue;
    const KernelNode node = batch.node(i);
    driver().updateNode(chosen->executable.get(), chosen->nodes[i], &node);
  }
  std::swap(chosen->batch, batch);
  chosen->lastUse = clock_;
  driver().launchGraph(chosen->executable.get(), stream);
  graphs_.splice(graphs_.begin(), inUse);
}

GraphCache::Graphs::iterator GraphCache::choose(Batch& batch) {
  ++clock_;
  const auto same = std::ranges::find_if(graphs_, [&](const Graph& graph) {
    return graph.batch.shape() == batch.shape() && graph.batch.hasRouteOf(batch);
  });
  if (same != graphs_.end()) return same;
  const auto general = std::ranges::find_if(
      graphs_, [&](const Graph& graph) { return !graph.isForOneShape && graph.batch.hasRouteOf(batch); });
  if (general == graphs_.end()) {
    const bool recurs = countSighting(batch.route()) >= kSightingsOfRoute;
    return recurs && makeRoom(kMaxGraphs) ? build(batch, false) : graphs_.end();
  }
  general->lastUse = clock_;
  const bool recurs = countSighting(batch.shape()) >= kSightingsOfShape;
  return recurs && makeRoom(kMaxGraphsWithShapes) ? build(batch, true) : general;
}

// Two places for each hash, so that a pair that alternates cannot keep pushing each other out.
uint64_t GraphCache::countSighting(uint64_t hash) {
  Sighting* pair = &sightings_[(hash >> 32) % (sightings_.size() / 2) * 2];
  if (pair[0].hash != hash) std::swap(pair[0], pair[1]);
  if (pair[0].hash != hash) pair[0] = {hash, 0};
  return ++pair[0].count;
}

bool GraphCache::makeRoom(size_t limit) {
  while (graphs_.size() >= limit && clock_ - graphs_.back().lastUse > kStaleAfter) graphs_.pop_back();
  return graphs_.size() < limit;
}

GraphCache::Graphs::iterator GraphCache::build(Batch& batch, bool isForOneShape) {
  Graph built = {.graph = create(device_, driver().createGraph, 0),
                 .nodes = std::vector<NodeHandle>(batch.size()),
                 .batch = batch,
                 .isForOneShape = isForOneShape};
  for (size_t i = 0; i < batch.size(); ++i) {
    const KernelNode node = batch.node(i);
    driver().addNode(&built.nodes[i], built.graph.get(), i == 0 ? nullptr : &built.nodes[i - 1], i == 0 ? 0 : 1, &node);
  }
  built.executable = create(device_, driver().instantiate, built.graph.get(), 0);
  log(LogLevel::Debug, "made a graph of {} launches for {}", batch.size(), isForOneShape ? "one shape" : "any shape");
  return graphs_.insert(graphs_.begin(), std::move(built));
}

void GraphCache::clear() {
  graphs_.clear();
  sightings_ = {};
}

}  // namespace vmx::cuda
