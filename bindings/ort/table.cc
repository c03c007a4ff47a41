#include "bindings/ort/table.h"

#include <array>
#include <utility>

#include "bindings/c/vmx.hpp"

struct OrtStatus {
  OrtErrorCode code;
  std::string message;
};

namespace vmx::ort {
namespace {

/// The release whose behaviour this follows. Some callers refuse a library that is older than their header.
constexpr const char* kVersion = "1.32.0";
constexpr uint32_t kLatestApiVersion = 64;
/// A program that was built with a later header than this library's finds that many more entries.
constexpr size_t kLaterEntries = 512;
constexpr size_t kEntries = sizeof(OrtApi) / sizeof(void*);

// For when not even a status can be allocated. The message is short enough to need no memory either.
OrtStatus outOfMemory = {ORT_FAIL, "out of memory"};

OrtErrorCode codeOf(vmx_code code) {
  switch (code) {
    case VMX_INVALID_ARGUMENT: return ORT_INVALID_ARGUMENT;
    case VMX_INVALID_MODEL: return ORT_INVALID_GRAPH;
    case VMX_UNSUPPORTED: return ORT_NOT_IMPLEMENTED;
    case VMX_IO_ERROR: return ORT_NO_SUCHFILE;
    case VMX_OPERATOR_FAILED: return ORT_RUNTIME_EXCEPTION;
    default: return ORT_FAIL;
  }
}

OrtStatus* lacking(const std::string& name) noexcept {
  return guarded([&] { throw Failure(ORT_NOT_IMPLEMENTED, name + " is not implemented by VMX"); });
}

/// An entry that cannot return a status returns 0.
template <typename Result>
Result lackingAs(const char* name) {
  if constexpr (std::is_same_v<Result, OrtStatus*>) {
    return lacking(name);
  } else {
    return Result();
  }
}

template <typename Result, typename... Arguments>
Result resultOf(Result (*)(Arguments...));

struct Table {
  OrtApi api;
  std::array<OrtStatus* (*)(), kLaterEntries> later;
};

template <size_t... Numbers>
Table makeTable(std::index_sequence<Numbers...>) {
  Table table = {{}, {[] { return lacking("entry " + std::to_string(kEntries + Numbers) + " of OrtApi"); }...}};
  OrtApi& api = table.api;
#define VMX_ENTRY(name) define(api.name, [](auto...) { return lackingAs<decltype(resultOf(OrtApi::name))>(#name); });
#include <entries.inc>
#undef VMX_ENTRY
  define(api.CreateStatus, [](OrtErrorCode code, const char* message) {
    return guarded([&] { throw Failure(code, message == nullptr ? "" : message); });
  });
  define(api.GetErrorCode, [](const OrtStatus* status) { return status == nullptr ? ORT_OK : status->code; });
  define(api.GetErrorMessage, [](const OrtStatus* status) { return status == nullptr ? "" : status->message.c_str(); });
  define(api.ReleaseStatus, [](OrtStatus* status) {
    if (status != &outOfMemory) delete status;
  });
  define(api.GetBuildInfoString, [] { return "VMX, with the API of ONNX Runtime"; });
  for (const auto family : {defineBindings, defineContainers, defineEnvironment, defineMemory, defineMetadata,
                            defineSessions, defineSettings, defineStrings, defineTensors, defineTypes}) {
    family(api);
  }
  return table;
}

const OrtApi* getApi(uint32_t version) noexcept {
  static const Table kTable = makeTable(std::make_index_sequence<kLaterEntries>());
  return version >= 1 && version <= kLatestApiVersion ? &kTable.api : nullptr;
}

}  // namespace

OrtStatus* currentStatus() noexcept try {
  try {
    throw;
  } catch (const Failure& failure) {
    return new OrtStatus{failure.code(), failure.what()};
  } catch (const Error& error) {
    return new OrtStatus{codeOf(error.code()), error.what()};
  } catch (const std::out_of_range&) {
    return new OrtStatus{ORT_INVALID_ARGUMENT, "an index is out of range"};
  } catch (const std::exception& error) {
    return new OrtStatus{ORT_FAIL, error.what()};
  }
} catch (...) {
  return &outOfMemory;
}

}  // namespace vmx::ort

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const OrtApiBase* OrtGetApiBase() noexcept {
  static constexpr OrtApiBase kBase = {vmx::ort::getApi, []() noexcept { return vmx::ort::kVersion; }};
  return &kBase;
}
