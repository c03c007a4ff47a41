#include "bindings/c/compiler.h"
#include "bindings/c/description.h"
#include "bindings/c/options.h"
#include "bindings/c/status.h"
#include "vm/cuda/device.h"
#include "vm/fork_guard.h"

namespace vmx::capi {
namespace {

[[gnu::constructor]] void installForkGuard() { ForkGuard::install(); }

vmx_program* load(auto&& source, const vmx_options* options) {
  auto program =
      std::make_shared<const Program>(std::forward<decltype(source)>(source), optionsOf(options).forLoading());
  return new vmx_program{std::make_shared<const DescribedProgram>(std::move(program))};
}

vmx_program* compileAndLoad(const ModelSource& model, const vmx_options* options) {
  const std::optional<int> cudaDevice = optionsOf(options).cudaDevice;
  if (cudaDevice) cuda::Device::open(*cudaDevice);  // so that its absence is told before the compile
  RemarkReporter remarks(optionsOf(options).onRemark);
  CompileOptions settings = optionsOf(options).forCompiling(remarks);
  settings.targets = {cudaDevice ? "cuda" : "native"};
  ResidentProgram compiled = compiler().compileInProcess(model, settings);
  remarks.finish();
  return load(std::move(compiled), options);
}

// A damaged .vmx is reported as that, and not as a bad ONNX model.
bool isExecutable(const std::filesystem::path& path) {
  return path.extension() == ".vmx" || hasMagic(Mapping::ofFile(path).bytes());
}

}  // namespace
}  // namespace vmx::capi

using namespace vmx::capi;

vmx_status* vmx_program_load(const char* path, const vmx_options* options, vmx_program** program) {
  return guarded([&] {
    vmx_program*& result = resultIn(program, "program");
    const std::filesystem::path file = required(path, "path");
    result = isExecutable(file) ? load(file, options) : compileAndLoad({.path = file}, options);
  });
}

vmx_status* vmx_program_load_memory(const void* bytes, size_t size, const vmx_options* options, vmx_program** program) {
  return guarded([&] {
    vmx_program*& result = resultIn(program, "program");
    const vmx::Bytes model(static_cast<const std::byte*>(required(bytes, "bytes")), size);
    result = vmx::hasMagic(model) ? load(model, options) : compileAndLoad({.bytes = model}, options);
  });
}

void vmx_program_free(vmx_program* program) { delete program; }

size_t vmx_program_function_count(const vmx_program* program) {
  return program == nullptr ? 0 : program->described->functions().size();
}

const vmx_function_info* vmx_program_function(const vmx_program* program, size_t index) {
  return index < vmx_program_function_count(program) ? &program->described->functions()[index] : nullptr;
}

const vmx_metadata* vmx_program_metadata(const vmx_program* program) {
  return program == nullptr ? nullptr : &program->described->metadata();
}

DLDevice vmx_program_device(const vmx_program* program) {
  return program == nullptr ? DLDevice{kDLCPU, 0} : program->described->device();
}

const char* vmx_program_target(const vmx_program* program) {
  return program == nullptr ? nullptr : program->described->program()->target().c_str();
}
