#include "bindings/c/options.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "bindings/c/dlpack_types.h"
#include "bindings/c/status.h"
#include "format/environment.h"
#include "format/error.h"
#include "vm/context.h"
#include "vm/lazy.h"

using vmx::ErrorKind;
using vmx::UserError;
using vmx::capi::guarded;
using vmx::capi::required;

namespace {

vmx::Precision precisionNamed(std::string_view name, std::string_view where = "") {
  constexpr std::array<std::string_view, 4> kNames = {"fp32", "tf32", "f16", "bf16"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    throw UserError(ErrorKind::InvalidArgument, "{}there is no precision '{}'; choose among fp32, tf32, f16 and bf16",
                    where, name);
  }
  return static_cast<vmx::Precision>(found - kNames.begin());
}

vmx::WeightFormat weightFormatNamed(std::string_view name, std::string_view where = "") {
  constexpr std::array<std::string_view, 4> kNames = {"exact", "f16", "int8", "int4"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    throw UserError(ErrorKind::InvalidArgument,
                    "{}there is no format of weights '{}'; choose among exact, f16, int8 and int4", where, name);
  }
  return static_cast<vmx::WeightFormat>(found - kNames.begin());
}

void setDim(vmx_options* options, const char* name, vmx::DimRange range) {
  required(name, "name");
  if (range.min < 0 || range.min > range.max) {
    throw UserError(ErrorKind::InvalidArgument,
                    "dimension '{}' has the range {}..{}, but it must start at 0 or more and not end before that", name,
                    range.min, range.max);
  }
  required(options, "options")->compile.dims[name] = range;
}

}  // namespace

void vmx_options::readEnvironment() {
  if (const std::string name = vmx::wordInEnvironment("VMX_PRECISION"); !hasPrecision && !name.empty()) {
    compile.precision = precisionNamed(name, "VMX_PRECISION: ");
  }
  if (const std::string name = vmx::wordInEnvironment("VMX_WEIGHTS"); !hasWeights && !name.empty()) {
    compile.weights = weightFormatNamed(name, "VMX_WEIGHTS: ");
  }
  if (!hasWinograd) compile.winograd = vmx::switchInEnvironment("VMX_WINOGRAD").value_or(compile.winograd);
}

vmx::CompileOptions vmx_options::forCompiling(vmx::capi::RemarkReporter& remarks) const {
  vmx::CompileOptions options = compile;
  if (options.targets.empty()) options.targets = vmx::CompileOptions().targets;
  options.externals = {
      .has = [this](std::string_view domain, std::string_view name) { return operators.has(domain, name); },
      .inferTypes = [this](vmx::fb::ExternalT& use) { operators.inferTypes(use); },
  };
  options.remark = [&remarks](const vmx::Remark& remark) { remarks.report(remark); };
  return options;
}

vmx::LoadOptions vmx_options::forLoading() const {
  return {.verifyWeights = verify,
          .operators = [this](const vmx::fb::ExternalT& use) { return operators.resolve(use); },
          .cudaDevice = cudaDevice};
}

const vmx_options& vmx::capi::optionsOf(const vmx_options* options) {
  static constinit Lazy<vmx_options> defaults;
  return options == nullptr ? defaults.get() : *options;
}

vmx_status* vmx_options_create(vmx_options** options) {
  return guarded([&] {
    vmx_options*& result = vmx::capi::resultIn(options, "options");
    result = new vmx_options;
  });
}

void vmx_options_free(vmx_options* options) { delete options; }

vmx_status* vmx_options_set_verify(vmx_options* options, bool verify) {
  return guarded([&] { required(options, "options")->verify = verify; });
}

vmx_status* vmx_options_set_device(vmx_options* options, const char* device) {
  return guarded([&] {
    std::optional<int>& chosen = required(options, "options")->cudaDevice;
    const std::string_view name = required(device, "device");
    if (name == "cpu") return chosen.reset();
    constexpr std::string_view kPrefix = "cuda:";
    const std::string_view digits = name == "cuda" ? "0" : name.starts_with(kPrefix) ? name.substr(kPrefix.size()) : "";
    int ordinal = -1;
    if (std::from_chars(digits.begin(), digits.end(), ordinal).ptr != digits.end() || ordinal < 0) {
      throw UserError(ErrorKind::InvalidArgument, "the device is '{}', but must be cpu, cuda or cuda:N", name);
    }
    chosen = ordinal;
  });
}

vmx_status* vmx_options_add_operator(vmx_options* options, const vmx_operator* definition) {
  return guarded([&] { required(options, "options")->operators.add(*required(definition, "definition")); });
}

vmx_status* vmx_options_add_plugin(vmx_options* options, const char* path) {
  return guarded([&] { required(options, "options")->operators.addPlugin(required(path, "path")); });
}

vmx_status* vmx_options_add_target(vmx_options* options, const char* target) {
  return guarded([&] { required(options, "options")->compile.targets.emplace_back(required(target, "target")); });
}

vmx_status* vmx_options_set_precision(vmx_options* options, const char* precision) {
  return guarded([&] {
    required(options, "options")->compile.precision = precisionNamed(required(precision, "precision"));
    options->hasPrecision = true;
  });
}

vmx_status* vmx_options_set_dim(vmx_options* options, const char* name, int64_t min, int64_t max) {
  return guarded([&] { setDim(options, name, {min, max}); });
}

vmx_status* vmx_options_set_dim_if_present(vmx_options* options, const char* name, int64_t min, int64_t max) {
  return guarded([&] { setDim(options, name, {min, max, true}); });
}

vmx_status* vmx_options_set_shape(vmx_options* options, const char* input, const char* const* sizes, size_t rank) {
  return guarded([&] {
    required(input, "input");
    if (rank > VMX_MAX_RANK)
      throw UserError(ErrorKind::InvalidArgument, "the shape of '{}' has {} sizes, but the limit is {}", input, rank,
                      VMX_MAX_RANK);
    std::vector<std::string> shape;
    for (size_t axis = 0; axis < rank; ++axis) shape.emplace_back(required(required(sizes, "sizes")[axis], "sizes[i]"));
    if (std::ranges::count(shape, "") != 0)
      throw UserError(ErrorKind::InvalidArgument, "a size of '{}' is empty; write ? for an unknown one", input);
    required(options, "options")->compile.shapes[input] = std::move(shape);
  });
}

vmx_status* vmx_options_set_exact_reshape(vmx_options* options, bool exact) {
  return guarded([&] { required(options, "options")->compile.exactReshape = exact; });
}

vmx_status* vmx_options_set_initializer(vmx_options* options, const char* name, const DLTensor* tensor) {
  return guarded([&] {
    const vmx::TensorView view = vmx::capi::viewOf(*required(tensor, "tensor"), {kDLCPU, 0}, required(name, "name"));
    auto bytes = std::make_shared<std::vector<std::byte>>(vmx::capi::checkedBytesOf(view, name));
    vmx::capi::copyInOrder(view, bytes->data());
    required(options, "options")->compile.initializers[name] = {
        view.dtype, {view.shape.begin(), view.shape.end()}, bytes};
  });
}

vmx_status* vmx_options_set_data_folder(vmx_options* options, const char* folder) {
  return guarded(
      [&] { required(options, "options")->dataFolder = std::filesystem::absolute(required(folder, "folder")); });
}

vmx_status* vmx_options_set_function(vmx_options* options, const char* function) {
  return guarded([&] {
    required(options, "options")->function = function == nullptr ? std::nullopt : std::optional<std::string>(function);
  });
}

vmx_status* vmx_options_set_threads(vmx_options* options, int threads) {
  return guarded([&] {
    vmx::Context::checkThreadCount(threads);
    required(options, "options")->threads = threads;
  });
}

vmx_status* vmx_options_set_memory_limit(vmx_options* options, size_t bytes) {
  return guarded([&] { required(options, "options")->memoryLimit = bytes; });
}

vmx_status* vmx_options_set_seed(vmx_options* options, uint64_t seed) {
  return guarded([&] { required(options, "options")->seed = seed; });
}

vmx_status* vmx_options_set_weights(vmx_options* options, const char* format) {
  return guarded([&] {
    required(options, "options")->compile.weights = weightFormatNamed(required(format, "format"));
    options->hasWeights = true;
  });
}

vmx_status* vmx_options_set_winograd(vmx_options* options, bool allowed) {
  return guarded([&] {
    required(options, "options")->compile.winograd = allowed;
    options->hasWinograd = true;
  });
}

vmx_status* vmx_options_set_ignore_dim_names(vmx_options* options, bool ignore) {
  return guarded([&] { required(options, "options")->compile.ignoreDimNames = ignore; });
}

vmx_status* vmx_options_add_composites(vmx_options* options, const char* path) {
  return guarded([&] { required(options, "options")->compile.composites.emplace_back(required(path, "path")); });
}

vmx_status* vmx_options_set_dump_ir(vmx_options* options, const char* folder) {
  return guarded([&] { required(options, "options")->compile.dumpIr = required(folder, "folder"); });
}

vmx_status* vmx_options_set_progress(vmx_options* options, vmx_progress_callback callback, void* user) {
  return guarded([&] {
    required(options, "options")->compile.progress = nullptr;
    if (callback == nullptr) return;
    options->compile.progress = [=](std::string_view stage, double done) {
      if (callback(user, std::string(stage).c_str(), done)) {
        throw UserError(ErrorKind::Cancelled, "the compile was cancelled");
      }
    };
  });
}

vmx_status* vmx_options_set_remarks(vmx_options* options, vmx_remark_callback callback, void* user) {
  return guarded([&] { required(options, "options")->onRemark = {callback, user}; });
}
