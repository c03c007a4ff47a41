#pragma once

#include <algorithm>

#include <map>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/kernel/fusion.h"
#include "compiler/kernel/spec.h"

namespace vmx::compiler {

/// The op that a kernel is built around.
struct HeavyOp {
  std::string operation;
  std::vector<const Origin*> origins;  // its own, and then those of all that is fused with it
};

/// A kernel with the values that it is applied to.
struct Launch {
  KernelSpec spec;
  /// Values that own their memory, the results first.
  std::vector<Value> buffers;
  std::vector<const Origin*> origins;
  std::vector<std::string> composites;
  /// The parts of the message for each fault.
  std::vector<std::vector<std::string>> faults;
  /// At most one, or in a pipeline one for each part.
  std::vector<HeavyOp> heavyOps;
};

/// Adds the entry if the list lacks it.
template <typename T>
int positionIn(std::vector<T>& list, const T& entry) {
  const auto found = std::ranges::find(list, entry);
  const int position = static_cast<int>(found - list.begin());
  if (found == list.end()) list.push_back(entry);
  return position;
}

/// Turns elements of graph values into the expressions of one launch, and gathers what they refer to.
class ElementReader {
 public:
  ElementReader(const Fusion& fusion, ExprPool& pool, std::vector<Value> results);

  /// value[at]: a load if the value is stored.
  Expr read(Value value, const Index& at);
  /// value[at] from the operands of its op, which is a view or works element by element.
  Expr compute(Value value, const Index& at);
  /// The element of a chain's last value, given that of its head.
  Expr finish(const Chain& chain, Expr head);
  /// The number of the buffer that holds a stored value.
  int bufferOf(Value value);

  ExprPool& pool() { return pool_; }
  const Fusion& fusion() const { return fusion_; }

  Launch take(KernelSpec spec);
  void note(const Op& op);
  void noteComposite(const std::string& name);

 private:
  Expr computeFrom(const Op& op, const std::vector<Expr>& operands);
  Expr gather(const Op& op, const Index& at);

  const Fusion& fusion_;
  ExprPool& pool_;
  Launch launch_;
  std::unordered_map<Value, std::vector<std::pair<Index, Expr>>> known_;
};

}  // namespace vmx::compiler
