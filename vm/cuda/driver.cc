#include "vm/cuda/driver.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string>

#include "format/error.h"
#include "vm/lazy.h"
#include "vm/log.h"

namespace vmx::cuda {
namespace {

constexpr int kOldestVersion = 12000;

template <typename... Parameters>
void resolve(void* library, DriverFunction<Parameters...>& function) {
  function.call = reinterpret_cast<int (*)(Parameters...)>(dlsym(library, function.symbol));
  if (function.call == nullptr) {
    throw UserError(ErrorKind::Unsupported, "the CUDA driver lacks {}; update it", function.symbol);
  }
}

Driver openDriver() {
  const char* chosen = secure_getenv("VMX_CUDA_DRIVER");
  void* library = dlopen(chosen != nullptr && *chosen != 0 ? chosen : "libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw UserError(ErrorKind::Unsupported, "there is no CUDA driver ({}); install NVIDIA's driver, or run on the CPU",
                    dlerror());
  }
  Driver table;
  resolve(library, table.getVersion);
  if (const int result = table.getVersion.call(&table.version)) {
    throw UserError(ErrorKind::Unsupported, "the CUDA driver does not tell its version (error {})", result);
  }
  if (table.version < kOldestVersion) {
    throw UserError(ErrorKind::Unsupported,
                    "the CUDA driver is too old: it serves CUDA {}.{}, and VMX needs {}.0 (driver 525) or newer",
                    table.version / 1000, table.version % 1000 / 10, kOldestVersion / 1000);
  }
#define VMX_RESOLVE(member, ...) resolve(library, table.member);
  VMX_CUDA_FUNCTIONS(VMX_RESOLVE)
#undef VMX_RESOLVE
  return table;
}

std::string describe(const char* symbol, int result) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (driver().getErrorName.call(result, &name) != 0 || driver().getErrorString.call(result, &meaning) != 0) {
    return fmt::format("{} failed with CUDA error {}", symbol, result);
  }
  return fmt::format("{} failed with {} ({})", symbol, name, meaning);
}

}  // namespace

void failDriver(const char* symbol, int result) {
  throw UserError(result == kOutOfMemory ? ErrorKind::OutOfMemory : ErrorKind::Io, "{}", describe(symbol, result));
}

void logDriverFailure(const char* symbol, int result) noexcept {
  log(LogLevel::Warning, "{}", describe(symbol, result));
}

const Driver& driver() {
  static constinit Lazy<Driver> table;
  return table.get(openDriver);
}

}  // namespace vmx::cuda
