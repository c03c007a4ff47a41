// A child that is forked while another thread is inside the VM. A lock left held shows as the child's alarm.

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <future>
#include <thread>

#include "tests/vm/runner.h"
#include "vm/lazy.h"
#include "vm/log.h"

// ThreadSanitizer supports little in the child of a process with threads.
#ifndef VMX_THREAD_SANITIZER

namespace vmx::test {
namespace {

bool holdsInChild(const auto& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Fork, ChildUsesAPoolThatAnotherThreadWasUsing) {
  BlockPool pool;
  // Neither thread then calls malloc, which under a sanitizer may not survive a fork.
  std::array blocks = {pool.take(BlockPool::kMinBytes), pool.take(BlockPool::kMinBytes)};
  for (Block& block : blocks) pool.give(std::move(block));
  const std::jthread user([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) pool.give(pool.take(BlockPool::kMinBytes));
  });
  for (int i = 0; i < 50; ++i) {
    ASSERT_TRUE(holdsInChild([&] { return pool.take(BlockPool::kMinBytes).size() == BlockPool::kMinBytes; }));
  }
}

TEST(Fork, ChildLogsThoughAHandlerWasRunning) {
  std::promise<void> entered;
  std::promise<void> forked;
  std::string last;
  setLogHandler(LogLevel::Info, [&](LogLevel, const std::string& text) {
    last = text;
    if (text != "parent") return;
    entered.set_value();
    forked.get_future().wait();
  });
  std::thread logger([] { log(LogLevel::Info, "parent"); });
  entered.get_future().wait();
  EXPECT_TRUE(holdsInChild([&] {
    log(LogLevel::Info, "child\x1b");
    return last == "child\\x1b";
  }));
  forked.set_value();
  logger.join();
  setLogHandler(LogLevel::Info, nullptr);
}

TEST(Fork, WaitsForAValueThatIsBeingMade) {
  static constinit Lazy<int> value;
  std::promise<void> entered;
  const std::jthread maker([&] {
    value.get([&] {
      entered.set_value();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));  // makes it likely that the fork comes meanwhile
      return 7;
    });
  });
  entered.get_future().wait();
  EXPECT_TRUE(holdsInChild([] { return value.get() == 7; }));
}

TEST(Fork, UnderAGuardDoesNotWaitForItself) {
  const ForkGuard guard;
  EXPECT_TRUE(holdsInChild([] { return Runner(sumProgram()).run({ones(1), ones(1)}).back() == 22; }));
}

}  // namespace
}  // namespace vmx::test

#endif
