#include "bindings/c/compiler.h"

#include <dlfcn.h>

#include <string_view>

#include "bindings/c/options.h"
#include "bindings/c/status.h"
#include "format/error.h"
#include "vm/cuda/device.h"
#include "vm/lazy.h"

namespace vmx::capi {
namespace {

constexpr const char* kLibraryName = "libvmx-compiler.so";

// Found while this library loads, because its path may be relative to a working folder that changes later.
const std::filesystem::path kBesideThisLibrary = [] {
  Dl_info self = {};
  std::error_code ignored;
  if (dladdr(kLibraryName, &self) == 0) return std::filesystem::path();
  return std::filesystem::absolute(self.dli_fname, ignored).replace_filename(kLibraryName);
}();

const CompilerEntry& openCompiler() {
  std::error_code ignored;
  const bool isBeside = kBesideThisLibrary.is_absolute() && exists(kBesideThisLibrary, ignored);
  void* library = dlopen(isBeside ? kBesideThisLibrary.c_str() : kLibraryName, RTLD_LAZY | RTLD_LOCAL);
  void* symbol = library == nullptr ? nullptr : dlsym(library, kCompilerEntrySymbol);
  if (symbol == nullptr) {
    throw UserError(ErrorKind::Unsupported,
                    "a model that is not a .vmx needs the compiler, which cannot be loaded ({}); install it, or load a "
                    "file that vm-compile has made",
                    dlerror());
  }
  const CompilerEntry& entry = *reinterpret_cast<CompilerEntryFunction>(symbol)(forkGate(), logGate());
  if (std::string_view(entry.version) != VMX_VERSION) {
    throw UserError(ErrorKind::Unsupported, "{} is of release {}, but the runtime is of {}", kLibraryName,
                    entry.version, VMX_VERSION);
  }
  return entry;
}

void compile(const std::vector<ModelSource>& models, const char* output, const vmx_options* options) {
  required(output, "output_path");
  RemarkReporter remarks(optionsOf(options).onRemark);
  compiler().compileToFile(models, optionsOf(options).forCompiling(remarks), output);
  remarks.finish();
}

}  // namespace

const CompilerEntry& compiler() {
  static constinit Lazy<CompilerEntry> entry;
  return entry.get(openCompiler);
}

std::filesystem::path compilerPath() {
  if (std::error_code ignored; kBesideThisLibrary.is_absolute() && exists(kBesideThisLibrary, ignored))
    return kBesideThisLibrary;
  Dl_info library = {};
  dladdr(compiler().version, &library);
  return library.dli_fname;
}

std::shared_ptr<const Program> compileAndLoad(const ModelSource& model, const vmx_options& options) {
  if (options.cudaDevice) cuda::Device::open(*options.cudaDevice);  // so that its absence is told before the compile
  RemarkReporter remarks(options.onRemark);
  CompileOptions settings = options.forCompiling(remarks);
  settings.targets = {options.cudaDevice ? "cuda" : "native"};
  ResidentProgram compiled = compiler().compileInProcess(model, settings);
  remarks.finish();
  return std::make_shared<const Program>(std::move(compiled), options.forLoading());
}

// A damaged .vmx is reported as that, and not as a bad ONNX model.
bool isExecutable(const std::filesystem::path& path) {
  return path.extension() == ".vmx" || hasMagic(Mapping::ofFile(path).bytes());
}

}  // namespace vmx::capi

using vmx::capi::guarded;
using vmx::capi::required;

vmx_status* vmx_compile(const char* model_path, const char* output_path, const vmx_options* options) {
  return guarded([&] { vmx::capi::compile({{.path = required(model_path, "model_path")}}, output_path, options); });
}

vmx_status* vmx_compile_functions(const char* const* names, const char* const* model_paths, size_t count,
                                  const char* output_path, const vmx_options* options) {
  return guarded([&] {
    std::vector<vmx::ModelSource> models;
    models.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      models.push_back({.path = required(required(model_paths, "model_paths")[i], "model_paths[i]"),
                        .function = required(required(names, "names")[i], "names[i]")});
    }
    vmx::capi::compile(models, output_path, options);
  });
}

vmx_status* vmx_compile_memory(const void* model, size_t size, const char* output_path, const vmx_options* options) {
  return guarded([&] {
    const vmx::Bytes bytes(static_cast<const std::byte*>(required(model, "model")), size);
    vmx::capi::compile({vmx::capi::optionsOf(options).sourceOf(bytes)}, output_path, options);
  });
}
