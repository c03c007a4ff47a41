#include <algorithm>
#include <cstring>

#include "bindings/c/status.h"
#include "bindings/session/session.h"

struct vmx_session : vmx::capi::Session {
  using Session::Session;
};

using namespace vmx::capi;

namespace {

template <typename T>
std::span<const T> inputsAt(const T* inputs, size_t count) {
  return {count == 0 ? inputs : required(inputs, "inputs"), count};
}

}  // namespace

vmx_status* vmx_session_open(const char* path, const vmx_options* options, vmx_session** session) {
  return guarded([&] {
    vmx_session*& result = resultIn(session, "session");
    result = new vmx_session({.path = required(path, "path")}, optionsOf(options));
  });
}

vmx_status* vmx_session_open_memory(const void* bytes, size_t size, const vmx_options* options, vmx_session** session) {
  return guarded([&] {
    vmx_session*& result = resultIn(session, "session");
    const vmx::Bytes model(static_cast<const std::byte*>(required(bytes, "bytes")), size);
    result = new vmx_session(optionsOf(options).sourceOf(model), optionsOf(options));
  });
}

void vmx_session_free(vmx_session* session) { delete session; }

const vmx_signature* vmx_session_signature(const vmx_session* session) {
  return session == nullptr ? nullptr : &session->first().signature().get();
}

const vmx_program* vmx_session_program(const vmx_session* session) {
  return session == nullptr ? nullptr : &session->first().program();
}

vmx_status* vmx_session_run(vmx_session* session, const char* const* names, const vmx_value* inputs, size_t count,
                            const vmx_run_options* options, vmx_value** outputs) {
  std::span<vmx_value*> results;
  vmx_status* status = guarded([&] {
    const size_t outputCount = vmx_session_signature(required(session, "session"))->output_count;
    results = {outputCount == 0 ? outputs : required(outputs, "outputs"), outputCount};
    std::ranges::fill(results, nullptr);
    vmx_run_options known = {};
    if (options != nullptr) std::memcpy(&known, options, std::min(options->size, sizeof(known)));
    session->run(names, inputsAt(inputs, count), known, results);
  });
  if (status == nullptr) return nullptr;
  for (vmx_value*& result : results) vmx_value_free(std::exchange(result, nullptr));
  return status;
}

vmx_status* vmx_session_dry_run(vmx_session* session, const char* const* names, const vmx_value* inputs, size_t count,
                                vmx_value** shapes, size_t* arena_bytes) {
  return guarded([&] {
    vmx_value*& result = resultIn(shapes, "shapes");
    const size_t bytes = required(session, "session")->dryRun(names, inputsAt(inputs, count), result);
    if (arena_bytes != nullptr) *arena_bytes = bytes;
  });
}

vmx_status* vmx_session_variant(vmx_session* session, const char* const* names, const DLTensor* inputs, size_t count,
                                vmx_program** program) {
  return guarded([&] {
    vmx_program*& result = resultIn(program, "program");
    result = new vmx_program(required(session, "session")->programFor(names, inputsAt(inputs, count)));
  });
}

vmx_status* vmx_session_trim(vmx_session* session) {
  return guarded([&] { required(session, "session")->trim(); });
}
