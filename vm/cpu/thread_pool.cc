#include "vm/cpu/thread_pool.h"

#include "vm/cpu/workers.h"

namespace vmx {

ThreadPool::ThreadPool(int threads) : threads_(threads) {}

ThreadPool::~ThreadPool() { rest(); }

void ThreadPool::resize(int threads) {
  rest();
  threads_ = threads;
  if (threads == 1) workers_ = nullptr;
}

Fault ThreadPool::run(const Launch& launch, int64_t nanoseconds) {
  if (workers_ == nullptr || workers_->wasForked()) {
    isBusy_ = false;
    job_ = std::make_unique<Job>();
    workers_ = Workers::ofProcess();
  }
  if (!isBusy_ || epoch_ != workers_->epoch()) epoch_ = workers_->adjust(*job_, threads_, !isBusy_);
  isBusy_ = true;
  return job_->run(launch, nanoseconds);
}

void ThreadPool::giveBackWorkers() {
  isBusy_ = false;
  if (!workers_->wasForked()) workers_->leave(*job_);
}

}  // namespace vmx
