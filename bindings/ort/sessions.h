#pragma once

#include <span>
#include <string_view>
#include <unordered_map>

#include "bindings/ort/settings.h"

namespace vmx::ort {

class LoadedModel {
 public:
  /// An output that a run is asked for.
  struct Wanted {
    const char* name = nullptr;
    /// If it has a value, the output is copied into that.
    OrtValue value;
    bool staysOnDevice = false;
  };

  LoadedModel(Session session, std::optional<OrtCUDAProviderOptionsV2> cuda);

  const Session& session() const { return session_; }
  /// Fails if there is none.
  size_t outputNamed(const char* name) const;
  /// Any number of threads may call it at once.
  void run(const OrtRunOptions* options, const char* const* names, std::span<const OrtValue* const> inputs,
           std::span<Wanted> outputs) const;

 private:
  Session session_;
  std::optional<OrtCUDAProviderOptionsV2> cuda_;
  std::unordered_map<std::string_view, size_t> outputs_;
};

}  // namespace vmx::ort

struct OrtSession {
  const vmx_signature& signature() const { return model->session().signature(); }

  std::shared_ptr<const vmx::ort::LoadedModel> model;
};
