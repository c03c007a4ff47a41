#pragma once

#include <functional>
#include <future>
#include <memory>
#include <vector>

namespace llvm {
class ThreadPoolInterface;
}

namespace vmx::compiler {

/// Compiles modules on up to one thread for each core. The threads take none of the application's signals.
class CompileJobs {
 public:
  using Output = std::vector<char>;

  CompileJobs();
  ~CompileJobs();

  void start(std::function<Output()> job);
  /// The outputs, in the order in which the jobs were started. It rethrows what one of them threw.
  std::vector<Output> finish();

 private:
  std::vector<std::future<Output>> outputs_;
  std::unique_ptr<llvm::ThreadPoolInterface> pool_;
};

}  // namespace vmx::compiler
