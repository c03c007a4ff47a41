#include "vm/cuda/blas_library.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <vector>

#include "format/error.h"
#include "vm/lazy.h"
#include "vm/log.h"

namespace vmx::cuda::blas {
namespace {

struct PackageFolders {
  std::mutex mutex;
  std::vector<std::filesystem::path> all;
};

constinit Lazy<PackageFolders> packageFolders;

void* openFromPackages(int major, int mode) {
  // The wheel has this library in vmx/lib, beside the packages.
  if (Dl_info self = {}; dladdr(&packageFolders, &self) != 0) {
    addPackageFolder(std::filesystem::path(self.dli_fname).parent_path() / "../../nvidia");
  }
  const ForkSafeLock lock(packageFolders.get().mutex);
  for (const std::filesystem::path& folder : packageFolders.get().all) {
    const std::string package = major == 12 ? "cublas" : fmt::format("cu{}", major);
    const std::filesystem::path path = folder / package / "lib" / fmt::format("libcublasLt.so.{}", major);
    if (void* file = dlopen(path.c_str(), mode)) return file;
  }
  return nullptr;
}

void* openFile() {
  constexpr int kMode = RTLD_NOW | RTLD_LOCAL;
  if (const char* chosen = secure_getenv("VMX_CUBLASLT")) return *chosen == 0 ? nullptr : dlopen(chosen, kMode);
  // One that the process holds already, as it does with PyTorch, comes first. None may be newer than the driver.
  for (const int mode : {kMode | RTLD_NOLOAD, kMode}) {
    for (const int major : {13, 12}) {
      if (major > driver().version / 1000) continue;
      if (void* file = dlopen(fmt::format("libcublasLt.so.{}", major).c_str(), mode)) return file;
      if (void* file = openFromPackages(major, mode)) return file;
    }
  }
  return nullptr;
}

std::optional<Library> openLibrary() {
  void* file = openFile();
  Library table;
  const auto resolve = [&](auto& function) {
    function.call = reinterpret_cast<decltype(function.call)>(dlsym(file, function.symbol));
    return function.call != nullptr;
  };
#define VMX_RESOLVE(member, ...) &&resolve(table.member)
  const bool isOpen = file != nullptr VMX_BLAS_FUNCTIONS(VMX_RESOLVE);
#undef VMX_RESOLVE
  return isOpen ? std::optional(table) : std::nullopt;
}

}  // namespace

void addPackageFolder(const std::filesystem::path& folder) {
  const ForkSafeLock lock(packageFolders.get().mutex);
  std::vector<std::filesystem::path>& all = packageFolders.get().all;
  if (std::ranges::count(all, folder) == 0) all.push_back(folder);
}

void fail(const char* symbol, int status) {
  throw UserError(status == kAllocationFailed ? ErrorKind::OutOfMemory : ErrorKind::Io,
                  "{} failed with status {}; with VMX_CUBLASLT set to nothing, VMX does without cuBLASLt", symbol,
                  status);
}

const Library* library() {
  static constinit Lazy<std::optional<Library>> opened;
  static constinit std::atomic_flag isTold;
  const std::optional<Library>& table = opened.get(openLibrary);
  if (!isTold.test_and_set()) {
    log(LogLevel::Info, "large products go to {}", table ? "cuBLASLt" : "VMX's own kernels, as there is no cuBLASLt");
  }
  return table ? &*table : nullptr;
}

}  // namespace vmx::cuda::blas
