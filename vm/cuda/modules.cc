#include "vm/cuda/modules.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <future>

#include "format/blocked_signals.h"
#include "format/cuda_abi.h"
#include "format/error.h"
#include "vm/cpu/host.h"
#include "vm/log.h"

namespace vmx::cuda {
namespace {

std::vector<Bytes> imagesFor(std::string_view target, std::span<const ModuleCode> images) {
  std::vector<Bytes> found;
  for (const ModuleCode& image : images) {
    if (image.target == target) found.push_back(image.bytes);
  }
  return found;
}

/// Machine code runs on the later cards of the same major capability too.
std::vector<Bytes> machineCodeFor(const Device& device, std::span<const ModuleCode> images) {
  for (int capability = device.capability; capability >= device.capability / 10 * 10; --capability) {
    std::vector<Bytes> found = imagesFor(fmt::format("{}{}", kCudaCardPrefix, capability), images);
    if (!found.empty()) return found;
  }
  return {};
}

/// Null if the driver refuses it, as one does that is older than the assembler.
Owned<ModuleHandle> loadMachineCode(const Device& device, Bytes code) {
  ModuleHandle module = nullptr;
  const bool isLoaded = driver().loadModule.call(&module, code.data(), 0, nullptr, nullptr) == 0;
  return {isLoaded ? module : nullptr, {device.context}};
}

Owned<ModuleHandle> loadPtx(const Device& device, Bytes ptx) {
  const std::string text(reinterpret_cast<const char*>(ptx.data()), ptx.size());
  std::array<char, 2048> errors = {};
  std::array options = {kJitErrorLog, kJitErrorLogBytes};
  std::array<void*, 2> values = {errors.data(), reinterpret_cast<void*>(errors.size() - 1)};
  try {
    return create(device, driver().loadModule, text.c_str(), options.size(), options.data(), values.data());
  } catch (const UserError& error) {
    if (error.kind() == ErrorKind::OutOfMemory) throw;
    throw UserError(ErrorKind::Unsupported, "the CUDA driver refuses the model's kernels: {} {}", error.what(),
                    errors.data());
  }
}

}  // namespace

std::vector<Owned<ModuleHandle>> loadModules(const Device& device, std::span<const ModuleCode> images) {
  const std::vector<Bytes> ptx = imagesFor(kCudaTarget, images);
  const std::vector<Bytes> machineCode = machineCodeFor(device, images);
  std::vector<Owned<ModuleHandle>> modules(ptx.size());
  std::vector<size_t> missing;
  for (size_t i = 0; i < ptx.size(); ++i) {
    if (i < machineCode.size()) modules[i] = loadMachineCode(device, machineCode[i]);
    if (modules[i] == nullptr) missing.push_back(i);
  }
  log(LogLevel::Info, "the CUDA driver assembles {} of {} modules", missing.size(), ptx.size());

  std::ranges::sort(missing, std::greater(), [&](size_t i) { return ptx[i].size(); });
  const size_t threads = std::min<size_t>(missing.size(), availableThreads());
  std::atomic<size_t> next = threads;
  const auto work = [&](size_t first) {
    const Current current(device);
    for (size_t k = first; k < missing.size(); k = next++) modules[missing[k]] = loadPtx(device, ptx[missing[k]]);
  };
  std::vector<std::future<void>> helpers;
  for (size_t first = 1; first < threads; ++first) {
    const BlockedSignals blocked;
    helpers.push_back(std::async(work, first));
  }
  work(0);
  for (std::future<void>& helper : helpers) helper.get();
  return modules;
}

}  // namespace vmx::cuda
