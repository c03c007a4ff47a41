#pragma once

#include <onnxruntime_c_api.h>

#include <stdexcept>
#include <string>
#include <type_traits>

// How the entries of ONNX Runtime's table are written: as lambdas that throw.
namespace vmx::ort {

class Failure : public std::runtime_error {
 public:
  Failure(OrtErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  OrtErrorCode code() const { return code_; }

 private:
  OrtErrorCode code_;
};

inline void require(bool condition, const char* complaint) {
  if (!condition) throw Failure(ORT_INVALID_ARGUMENT, complaint);
}

/// The status for the exception that is being handled.
OrtStatus* currentStatus() noexcept;

OrtStatus* guarded(const auto& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return currentStatus();
  }
}

/// A body that returns nothing for an entry that returns a status succeeds unless it throws.
template <typename Body, typename Result, typename... Arguments>
Result callEntry(Arguments... arguments) noexcept {
  if constexpr (std::is_same_v<Result, OrtStatus*> && std::is_void_v<std::invoke_result_t<Body, Arguments...>>) {
    return guarded([&] { Body()(arguments...); });
  } else {
    return Body()(arguments...);
  }
}

template <typename Body, typename Result, typename... Arguments>
void define(Result (*&entry)(Arguments...) noexcept, Body) {
  entry = callEntry<Body, Result, Arguments...>;
}
template <typename Body, typename Result, typename... Arguments>
void define(Result (*&entry)(Arguments...), Body) {
  entry = callEntry<Body, Result, Arguments...>;
}

/// For entries that only tune ONNX Runtime.
void accept(auto&... entries) {
  (define(entries, [](auto...) {}), ...);
}

/// For entries that release what `new` has made.
void deleteWith(auto&... entries) {
  (define(entries, [](auto* object) { delete object; }), ...);
}

// Each defines the entries of the file of its name.
void defineBindings(OrtApi& api);
void defineContainers(OrtApi& api);
void defineEnvironment(OrtApi& api);
void defineMemory(OrtApi& api);
void defineMetadata(OrtApi& api);
void defineSessions(OrtApi& api);
void defineSettings(OrtApi& api);
void defineStrings(OrtApi& api);
void defineTensors(OrtApi& api);
void defineTypes(OrtApi& api);

}  // namespace vmx::ort
