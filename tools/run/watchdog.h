#pragma once

#include <chrono>
#include <condition_variable>
#include <thread>

#include "tools/command.h"

namespace vmx::tools {

/// While it lives, cancels whatever a context runs from `seconds` after its making.
class Watchdog {
 public:
  Watchdog(Context& context, double seconds)
      : thread_([&context, seconds](const std::stop_token& stop) {
          std::mutex mutex;
          std::unique_lock lock(mutex);
          std::condition_variable_any sleep;
          // A cancel between two runs is lost, so it is repeated.
          constexpr double kRepeatSeconds = 1e-3;
          for (std::chrono::duration<double> pause(seconds);
               !sleep.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); });
               pause = std::chrono::duration<double>(kRepeatSeconds)) {
            context.cancel();
          }
        }) {}

 private:
  std::jthread thread_;
};

}  // namespace vmx::tools
