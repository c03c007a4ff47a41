#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tools/run/array.h"

namespace vmx::tools {

/// Runs a model again and again, with some outputs of each step as inputs of the next.
class FeedBack {
 public:
  /// Each rule is OUTPUT=INPUT, where each `*` in INPUT stands for what the one in OUTPUT matched. The `generated`
  /// inputs are made anew where they must grow along, as a mask does.
  FeedBack(Context& context, const std::vector<std::string>& rules, std::vector<Array> inputs,
           std::vector<size_t> generated);

  /// Gives the seconds that the run took.
  double step();
  const std::vector<Tensor>& outputs() const { return outputs_; }

 private:
  void addRule(const std::string& rule);
  std::vector<View> views() const;
  void followGrowth();
  void findFollower(int64_t length, int64_t growth);
  void resize(const std::string& dim, int64_t change);

  Context& context_;
  std::vector<Array> inputs_;  // those fed back keep only their shapes up to date
  std::vector<size_t> generated_;
  std::vector<std::pair<size_t, size_t>> links_;  // from an output to an input
  std::vector<Tensor> outputs_;
  std::string follower_;  // the dimension that spans old and new positions together, once it is known
};

}  // namespace vmx::tools
