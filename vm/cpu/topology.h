#pragma once

#include <filesystem>
#include <map>
#include <span>

namespace vmx {

/// Which of Linux's CPUs are hardware threads of one physical core.
class CpuTopology {
 public:
  /// Reads a folder like /sys/devices/system/cpu. A CPU that it does not describe counts as a core of its own.
  explicit CpuTopology(const std::filesystem::path& folder);

  /// The physical cores that these CPUs lie on.
  int countCores(std::span<const int> cpus) const;

 private:
  std::map<int, int> coreOfCpu_;  // a core has the number of one of its CPUs
};

}  // namespace vmx
