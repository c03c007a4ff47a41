// What the runtime asks of the architecture that it is built for. x86.cc and aarch64.cc answer.

#pragma once

#include <string_view>

namespace vmx {

/// As in CpuTargetInfo.
std::string_view hostArchitecture();

/// Whether this CPU has the instructions of a target of its architecture.
bool cpuRuns(std::string_view target);

/// What the opcode `dot` gives to the code of a target.
int dotWidthFor(std::string_view target);

/// The pages that one core best reads side by side: 1 or 8.
int coreStreams();

/// Idles for a moment, in a loop that waits for another core.
void pauseCore();

}  // namespace vmx
