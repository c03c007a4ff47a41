#include "compiler/codegen/compile_jobs.h"

#include <llvm/Support/ThreadPool.h>

#include "format/blocked_signals.h"
#include "vm/fork_guard.h"

namespace vmx::compiler {

CompileJobs::CompileJobs() : pool_(std::make_unique<llvm::DefaultThreadPool>()) {}
CompileJobs::~CompileJobs() = default;

void CompileJobs::start(std::function<Output()> job) {
  const auto task = std::make_shared<std::packaged_task<Output()>>(std::move(job));
  outputs_.push_back(task->get_future());
  const BlockedSignals blocked;  // the pool starts its threads as jobs come
  pool_->async([task] {
    const ForkGuard guard;  // LLVM locks its registry of passes
    (*task)();
  });
}

std::vector<CompileJobs::Output> CompileJobs::finish() {
  std::vector<Output> outputs;
  for (std::future<Output>& output : outputs_) outputs.push_back(output.get());
  return outputs;
}

}  // namespace vmx::compiler
