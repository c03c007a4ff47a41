#include "bindings/c/options.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "bindings/c/status.h"
#include "format/error.h"
#include "vm/lazy.h"

using vmx::capi::guarded;
using vmx::capi::required;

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
      throw vmx::UserError(vmx::ErrorKind::InvalidArgument, "the device is '{}', but must be cpu, cuda or cuda:N",
                           name);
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
    constexpr std::array<std::string_view, 4> kNames = {"fp32", "tf32", "f16", "bf16"};
    const auto* name = std::ranges::find(kNames, required(precision, "precision"));
    if (name == kNames.end()) {
      throw vmx::UserError(vmx::ErrorKind::InvalidArgument,
                           "there is no precision '{}'; choose among fp32, tf32, f16 and bf16", precision);
    }
    required(options, "options")->compile.precision = static_cast<vmx::Precision>(name - kNames.begin());
  });
}

vmx_status* vmx_options_set_dim(vmx_options* options, const char* name, int64_t min, int64_t max) {
  return guarded([&] {
    required(name, "name");
    if (min < 0 || min > max) {
      throw vmx::UserError(
          vmx::ErrorKind::InvalidArgument,
          "dimension '{}' has the range {}..{}, but it must start at 0 or more and not end before that", name, min,
          max);
    }
    required(options, "options")->compile.dims[name] = {min, max};
  });
}

vmx_status* vmx_options_set_weights(vmx_options* options, const char* format) {
  return guarded([&] {
    constexpr std::array<std::string_view, 4> kNames = {"exact", "f16", "int8", "int4"};
    const auto* name = std::ranges::find(kNames, required(format, "format"));
    if (name == kNames.end()) {
      throw vmx::UserError(vmx::ErrorKind::InvalidArgument,
                           "there is no format of weights '{}'; choose among exact, f16, int8 and int4", format);
    }
    required(options, "options")->compile.weights = static_cast<vmx::WeightFormat>(name - kNames.begin());
  });
}

vmx_status* vmx_options_set_winograd(vmx_options* options, bool allowed) {
  return guarded([&] { required(options, "options")->compile.winograd = allowed; });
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
        throw vmx::UserError(vmx::ErrorKind::Cancelled, "the compile was cancelled");
      }
    };
  });
}

vmx_status* vmx_options_set_remarks(vmx_options* options, vmx_remark_callback callback, void* user) {
  return guarded([&] { required(options, "options")->onRemark = {callback, user}; });
}
