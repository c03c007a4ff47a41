#pragma once

#include <limits>
#include <string>

#include "compiler/cuda/schedules.h"
#include "compiler/cuda/tensor_cores.h"

// Both schedules of attention go through the keys once, keeping for each query the highest score so far and the sum of
// the exponentials below it. They need two passes only if the weights are some other function of the probabilities.
namespace vmx::compiler::cuda {

inline constexpr double kLowest = -std::numeric_limits<double>::infinity();

enum class Weights : uint8_t {
  Probabilities,
  ZeroForNan,  // the same, but a query that sees no key gets zeros
  Other,
};

Weights weightsOf(const AttentionSpec& attention);

/// Writes the running softmax of one query.
class RunningSoftmax {
 public:
  RunningSoftmax(Code& code, bool isExact);

  /// Takes the highest of some new scores, and gives the factor for all that was added up before them.
  Val raiseTo(Val peak) const;
  /// Not yet divided by the total.
  Val exponentialOf(Val score) const;
  /// This thread's share of the total.
  void add(Val exponential) const { total_.set(total_.get() + exponential); }

  Val peak() const { return peak_.get(); }
  Val total() const { return total_.get(); }

 private:
  bool isExact_;
  Variable peak_;
  Variable total_;
};

/// The result for a sum of weighted values, given the total of the exponentials.
Val normalized(Evaluator& e, const AttentionSpec& attention, Val sum, Val total);
/// `expr` with `value` as its Result.
Val evaluateWith(Evaluator& e, Expr expr, Val value);

/// What flash attention needs and does not have; empty if it serves.
std::string obstacleToFlash(const AttentionSpec& attention, Precision precision);
/// Blocks of queries on the tensor cores.
Stage flashStage(const AttentionSpec& attention, Operands operands, ShapeScope& scope);
/// A block for each query, or for each part of its keys, in float32.
std::vector<Stage> splitKeyStages(const AttentionSpec& attention, const StageContext& context);

}  // namespace vmx::compiler::cuda
