// An entry is named by a hash of all that decides its bytes. It appears by a rename, and is verified at each use.

#include "bindings/session/compile_cache.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "bindings/c/compiler.h"
#include "format/byte_size.h"
#include "format/environment.h"
#include "format/error.h"
#include "vm/cpu/host.h"
#include "vm/cuda/device.h"

namespace vmx::capi {
namespace {

using Path = std::filesystem::path;

constexpr size_t kNameLength = 64;

std::string variable(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

double limitInBytes() {
  constexpr double kDefault = 8.0 * (1 << 30);
  const std::string text = variable("VMX_CACHE_BYTES");
  if (text.find_first_not_of(' ') == std::string::npos) return kDefault;
  const std::optional<double> bytes = parseByteSize(text, 1);
  if (!bytes || !std::isfinite(*bytes) || *bytes < -1) {
    throw UserError(ErrorKind::InvalidArgument,
                    "VMX_CACHE_BYTES is '{}', but must be a number of bytes or a size such as 512M or 8G", text);
  }
  return *bytes;
}

/// Nothing if a user other than this one and root could put native code there.
std::optional<Path> trustedFolder() {
  const std::string home = variable("HOME");
  std::string chosen = variable("VMX_CACHE_DIR");
  if (chosen.empty())
    chosen = (variable("XDG_CACHE_HOME").empty() ? "~/.cache" : variable("XDG_CACHE_HOME")) + "/vmx/compiled";
  if (chosen == "~" || chosen.starts_with("~/")) {
    if (home.empty()) return std::nullopt;
    chosen.replace(0, 1, home);
  }
  const Path folder = (Path(chosen) / "").parent_path();
  std::error_code ignored;
  create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status = {};
  if (stat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return std::nullopt;
  const bool isOurs = status.st_uid == geteuid() || status.st_uid == 0;
  return isOurs && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 ? std::optional(folder) : std::nullopt;
}

/// Strings are quoted, so that no two settings read alike.
std::string describeSettings(const vmx_options& options) {
  const CompileOptions& compile = options.compile;
  std::string text =
      fmt::format("{} {} {} {} {} {} {} {} {}", options.cudaDevice.has_value(), static_cast<int>(compile.precision),
                  static_cast<int>(compile.weights), compile.winograd, compile.ignoreDimNames, compile.exactReshape,
                  compile.defersRanks, compile.shapes, compile.overridden);
  for (const auto& [name, range] : compile.dims)
    text += fmt::format(" {}", std::tie(name, range.min, range.max, range.isOptional));
  for (const auto& [name, tensor] : compile.initializers) {
    text += fmt::format(" {}", std::tuple(name, nameOf(tensor.dtype), tensor.shape, digestOf(*tensor.bytes)));
  }
  for (const Path& file : compile.composites) text += " " + digestOf(Mapping::ofFile(file).bytes());

  struct stat compiler = {};
  stat(compilerPath().c_str(), &compiler);
  // In whole seconds, which is all that an archive or the layer of a container image keeps.
  return fmt::format("{} {} {} {} {} {}", text, VMX_VERSION, compiler.st_size, compiler.st_mtim.tv_sec,
                     bestHostTarget().name, switchInEnvironment("VMX_CHECK_MEMORY").value_or(false));
}

Path entryFor(const std::string& model, const std::string& settings) {
  return digestOf(std::as_bytes(std::span(model))) + digestOf(std::as_bytes(std::span(settings))) + ".vmx";
}

/// Removes the entries that were used longest ago. The folder may also hold files that are not ours.
void evict(const Path& folder, double limit) {
  std::vector<std::tuple<std::filesystem::file_time_type, uintmax_t, Path>> entries;
  std::error_code error;  // another process may be evicting too
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (name.find_first_not_of("0123456789abcdef") != kNameLength || name.substr(kNameLength) != ".vmx") continue;
    const uintmax_t size = entry.file_size(error);
    if (!error) entries.emplace_back(entry.last_write_time(error), size, entry.path());
  }
  std::ranges::sort(entries, std::greater());
  for (const auto& [time, size, path] : entries) {
    limit -= static_cast<double>(size);
    if (limit < 0) remove(path, error);
  }
}

/// Null if the entry is missing or damaged.
std::shared_ptr<const Program> loadEntry(const Path& entry, const vmx_options& options) {
  std::shared_ptr<const Program> program;
  try {
    program =
        std::make_shared<const Program>(entry, LoadOptions{.verifyWeights = true, .cudaDevice = options.cudaDevice});
  } catch (const UserError&) {
    return nullptr;
  }
  utimensat(AT_FDCWD, entry.c_str(), nullptr, 0);  // a read-only folder is of use too
  RemarkReporter remarks(options.onRemark);
  for (const auto& each : program->executable().fallbacks) {
    remarks.report({each->function, each->device, each->nodes, each->operation, each->kernel, each->reasons, true});
  }
  remarks.finish();
  return program;
}

/// Null if the folder does not take the file.
std::shared_ptr<const Program> compileEntry(OnnxSource& model, const Path& entry, const vmx_options& options) {
  std::random_device random;
  const Path draft = entry.parent_path() / entryFor(std::to_string(random()), std::to_string(random()));
  std::error_code ignored;
  std::shared_ptr<const Program> program;
  try {
    RemarkReporter remarks(options.onRemark);
    CompileOptions settings = options.forCompiling(remarks);
    settings.targets = {options.cudaDevice ? "ptx" : "native"};  // the driver keeps what it assembles
    compiler().compileToFile({&model.source(), 1}, settings, draft);
    program = std::make_shared<const Program>(draft, LoadOptions{.cudaDevice = options.cudaDevice});
    remarks.finish();
    // It gets its name only if the model is still the one that was hashed.
    if (model.isUnchanged()) rename(draft, entry, ignored);
  } catch (const UserError& error) {
    remove(draft, ignored);
    if (error.kind() != ErrorKind::Io) throw;
  }
  remove(draft, ignored);
  return program;
}

}  // namespace

std::shared_ptr<const Program> loadThroughCache(OnnxSource& model, const vmx_options& options, bool isLate) {
  if (options.cudaDevice) cuda::Device::open(*options.cudaDevice);  // so that its absence is told before a compile
  const double limit = limitInBytes();
  // What a user's operator answers cannot be hashed.
  const bool isWanted = limit > 0 && options.operators.isEmpty() && options.compile.dumpIr.empty();
  const std::optional<std::string> digest = isWanted ? model.digest() : std::nullopt;
  const std::optional<Path> folder =
      digest && static_cast<double>(model.bytes()) <= limit ? trustedFolder() : std::nullopt;
  const Path entry = folder && digest ? *folder / entryFor(*digest, describeSettings(options)) : Path();
  if (auto program = folder ? loadEntry(entry, options) : nullptr) return program;

  if (isLate && !model.isUnchanged()) {
    throw UserError(
        ErrorKind::Io,
        "these inputs need the model to be compiled again, but '{}' has changed or gone since it was loaded",
        model.source().path.string());
  }
  if (folder && eaccess(folder->c_str(), W_OK) == 0) {
    if (auto program = compileEntry(model, entry, options)) {
      evict(*folder, limit);
      return program;
    }
  }
  return compileAndLoad(model.source(), options);
}

}  // namespace vmx::capi
