#pragma once

#include "compiler/cuda/evaluator.h"

namespace vmx::compiler::cuda {

/// How a block's threads form teams, each of which works on one row. All numbers are powers of two.
struct Teams {
  int threads = 0;
  int members = 0;
  /// Neighbouring threads are in different teams, for rows that lie side by side in memory. Otherwise a team is a whole
  /// block or lies within a warp.
  bool areInterleaved = false;

  int count() const { return threads / members; }
  bool spanWarps() const { return members > 1 && (areInterleaved ? threads : members) > kWarp; }
  /// They use the start of the block's shared memory.
  int64_t sharedBytes() const { return spanWarps() ? threads / kWarp * count() * sizeof(int64_t) : 0; }
};

/// Writes what a thread does as one of a team. All of the block's threads must reach `total` and `scan`.
class Team {
 public:
  Team(Evaluator& e, const Teams& teams);

  /// Among the block's teams.
  Val number() const { return number_; }
  Val member() const { return member_; }

  /// The members' values combined, in a fixed order. All get the same.
  Val total(Val x, ScalarOp combine, DType dtype) const;

  struct Running {
    Val upToHere;
    Val total;
  };
  /// For a team that is a whole block.
  Running scan(Val x, ScalarOp combine, DType dtype) const;

 private:
  /// What each warp holds in the threads that are `isHolder`, for this thread's team.
  std::vector<Val> fromEachWarp(Val x, Val isHolder, DType dtype) const;

  Evaluator& e_;
  Teams teams_;
  Val number_;
  Val member_;
};

}  // namespace vmx::compiler::cuda
