// A chain grows from its head through the users of its values, in program order, for as long as they work element by
// element. It ends at the last point where only one value is needed outside, so a group can run in the place of its
// last op without making a cycle.
//
// Attention is recognised by structure: a matmul, elementwise work, a softmax along its columns, and a second matmul
// that takes the result as its left operand. So every way to scale and mask is found.

#include "compiler/kernel/groups.h"

#include <algorithm>
#include <map>

#include "compiler/ir/rewrite.h"

namespace vmx::compiler {

std::optional<Index> placeAfterView(const Op& view, const Index& index) {
  if (!view.is<op::Reshape, op::Reindex>()) return std::nullopt;
  const Shape& from = view.operands[0].shape();
  const Shape& to = view.result().shape();
  if (view.is<op::Reshape>()) return reshapeIndex(index, from, to);

  Index place(to.size());
  IndexSet missing = indicesOf(view.graph->scope().indices(to));
  for (size_t axis = 0; axis < from.size(); ++axis) {
    Dim source = view.as<op::Reindex>()->index[axis];
    if (source == 0 && from[axis] == 1) continue;
    const bool isReversed = source.kind() != DimKind::Index;
    if (isReversed) source = from[axis] - 1 - source;
    if (source.kind() != DimKind::Index || (missing & source.indices()) == 0) return std::nullopt;
    if (to[source.node()->number] != from[axis]) return std::nullopt;
    place[source.node()->number] = isReversed ? from[axis] - 1 - index[axis] : index[axis];
    missing &= ~source.indices();
  }
  return missing == 0 ? std::optional(place) : std::nullopt;
}

class GroupFinder {
 public:
  GroupFinder(const Graph& graph, Groups& groups) : groups_(groups), users_(graph) { noteRegions(graph.body()); }

  void findAt(const Op& op) {
    if (!op.is<op::MatMul, op::PackedMatMul, op::PackedConv, op::Reduce, op::Scan, op::Softmax, op::Normalize>() ||
        groups_.of(op) != nullptr)
      return;
    const Chain chain = grow(op, axesOf(op.result()));
    const Group& group = groups_.groups_.emplace_back(attentionFrom(chain).value_or(Group{{chain}}));
    for (const Chain& part : group.chains) {
      for (const auto& [value, place] : part.places) groups_.byOp_[&value.op()] = &group;
    }
  }

 private:
  static constexpr size_t kLongestChain = 64;

  void noteRegions(const Region& region) {
    for (const auto& op : region.ops) {
      groups_.regions_[op.get()] = &region;
      for (const Region& inner : op->regions) noteRegions(inner);
    }
  }

  bool isFree(const Op& op, const Op& head) const {
    return groups_.of(op) == nullptr && &groups_.regionOf(op) == &groups_.regionOf(head);
  }

  Chain grow(const Op& head, const Index& place) const {
    Chain chain{&head, head.result(), {{head.result(), place}}};
    Chain closed = chain;
    Index rows = place;
    std::map<uint32_t, const Op*> waiting;
    while (chain.places.size() < kLongestChain) {
      for (const Op* user : users_.of(chain.last)) waiting.emplace(user->id, user);
      if (waiting.empty()) break;
      const Op& next = *waiting.extract(waiting.begin()).mapped();
      const std::optional<Index> nextPlace = isFree(next, head) ? placeOf(next, chain) : std::nullopt;
      if (nextPlace && restoresScannedAxis(next)) rows = *nextPlace;
      if (!nextPlace || !keepsRows(next.result(), *nextPlace, rows)) break;
      chain.last = next.result();
      chain.places[chain.last] = *nextPlace;
      if (waiting.empty()) closed = chain;
    }
    return closed;
  }

  /// A scan along an inner axis runs its lanes along the last one, which this view puts back.
  bool restoresScannedAxis(const Op& view) const {
    const std::vector<const Op*>& users = users_.of(view.result());
    return view.is<op::Reindex>() && view.operands[0].op().is<op::Scan>() && users.size() == 1 &&
           users[0]->is<op::Map>() && users[0]->as<op::Map>()->op == ScalarOp::Copy;
  }

  static std::optional<Index> placeOf(const Op& op, const Chain& chain) {
    std::optional<Index> place;
    for (const Value operand : op.operands) {
      const auto known = chain.places.find(operand);
      if (known == chain.places.end()) continue;
      if (place && *place != known->second) return std::nullopt;
      place = known->second;
    }
    if (!place) return std::nullopt;
    return op.is<op::Map, op::Assert>() ? place : placeAfterView(op, *place);
  }

  /// Whether neighbours along the head's last axis are still neighbours, so that vectors can be stored.
  static bool keepsRows(Value value, const Index& place, const Index& headPlace) {
    if (headPlace.empty() || headPlace.back().kind() != DimKind::Index) return true;
    const auto offset = linearIn(flatten(place, value.shape()), headPlace.back().node()->number);
    return offset && offset->stride == 1;
  }

  template <typename Primitive>
  const Op* onlyUser(const Chain& chain) const {
    const std::vector<const Op*>& users = users_.of(chain.last);
    return users.size() == 1 && users[0]->is<Primitive>() && isFree(*users[0], *chain.head) ? users[0] : nullptr;
  }

  /// Whether the chain's last value has the same last `axes` as `scores`, and the current element at the same place.
  static bool endsLike(const Chain& chain, const Chain& scores, int axes) {
    const Value first = scores.head->result();
    return chain.last.rank() >= axes && slice(chain.last.shape(), -axes) == slice(first.shape(), -axes) &&
           slice(chain.places.at(chain.last), -axes) == slice(scores.places.at(first), -axes);
  }

  std::optional<Group> attentionFrom(const Chain& scores) const {
    const Op* softmax = onlyUser<op::Softmax>(scores);
    if (!scores.head->is<op::MatMul>() || softmax == nullptr || !endsLike(scores, scores, 1)) return std::nullopt;
    if (softmax->operands[0] != scores.last) return std::nullopt;
    if (scores.head->result().dtype() != DType::F32 || softmax->result().dtype() != DType::F32) return std::nullopt;

    const Chain weights = grow(*softmax, scores.places.at(scores.last));
    const Op* matmul = onlyUser<op::MatMul>(weights);
    if (matmul == nullptr || weights.last.dtype() != DType::F32 || matmul->operands[1] == weights.last ||
        !endsLike(weights, scores, 2)) {
      return std::nullopt;
    }
    const int queryPosition = scores.head->result().rank() - 2;
    Index place = weights.places.at(weights.last);
    if (indicesOf(slice(place, 0, -2)) >= indexBit(queryPosition)) return std::nullopt;
    place.back() = matmul->graph->scope().index(queryPosition + 3, matmul->result().size(-1));
    return Group{{scores, weights, grow(*matmul, place)}};
  }

  Groups& groups_;
  Users users_;
};

Groups::Groups(const Graph& graph) {
  GroupFinder finder(graph, *this);
  forEachOp(graph.body(), [&](const Op& op) { finder.findAt(op); });
}

const Group* Groups::of(const Op& op) const {
  const auto found = byOp_.find(&op);
  return found != byOp_.end() ? found->second : nullptr;
}

}  // namespace vmx::compiler
