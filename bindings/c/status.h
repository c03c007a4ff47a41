#pragma once

#include "bindings/c/vmx.h"

namespace vmx::capi {

/// The status for the exception that is being handled.
vmx_status* currentStatus() noexcept;

/// Runs the body of an API function, so that nothing unwinds into the caller.
vmx_status* guarded(const auto& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return currentStatus();
  }
}

[[noreturn]] void failNull(const char* parameter);

template <typename T>
T* required(T* pointer, const char* parameter) {
  if (pointer == nullptr) failNull(parameter);
  return pointer;
}

/// Where a function is to store what it makes, set to null for the case that it fails.
template <typename T>
T*& resultIn(T** pointer, const char* parameter) {
  return *required(pointer, parameter) = nullptr;
}

}  // namespace vmx::capi
