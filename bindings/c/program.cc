#include "bindings/c/compiler.h"
#include "bindings/c/description.h"
#include "bindings/c/options.h"
#include "bindings/c/status.h"
#include "vm/fork_guard.h"

namespace vmx::capi {
namespace {

[[gnu::constructor]] void installForkGuard() { ForkGuard::install(); }

vmx_program* handleOf(std::shared_ptr<const Program> program) {
  return new vmx_program{std::make_shared<const DescribedProgram>(std::move(program))};
}

vmx_program* load(const auto& source, const vmx_options* options) {
  return handleOf(std::make_shared<const Program>(source, optionsOf(options).forLoading()));
}

}  // namespace
}  // namespace vmx::capi

using namespace vmx::capi;

vmx_status* vmx_program_load(const char* path, const vmx_options* options, vmx_program** program) {
  return guarded([&] {
    vmx_program*& result = resultIn(program, "program");
    const std::filesystem::path file = required(path, "path");
    result = isExecutable(file) ? load(file, options) : handleOf(compileAndLoad({.path = file}, optionsOf(options)));
  });
}

vmx_status* vmx_program_load_memory(const void* bytes, size_t size, const vmx_options* options, vmx_program** program) {
  return guarded([&] {
    vmx_program*& result = resultIn(program, "program");
    const vmx::Bytes model(static_cast<const std::byte*>(required(bytes, "bytes")), size);
    result = vmx::hasMagic(model) ? load(model, options)
                                  : handleOf(compileAndLoad(optionsOf(options).sourceOf(model), optionsOf(options)));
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
