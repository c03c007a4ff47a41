#pragma once

#include <cstddef>
#include <cstdint>

// The part of NVIDIA's Driver API that VMX uses, declared here so that building needs no toolkit.
// tests/cuda/declarations_test.cc holds it against cuda.h.

namespace vmx::cuda {

using Address = unsigned long long;
using ContextHandle = struct OpaqueContext*;
using ModuleHandle = struct OpaqueModule*;
using FunctionHandle = struct OpaqueFunction*;
using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using GraphHandle = struct OpaqueGraph*;
using NodeHandle = struct OpaqueNode*;
using ExecutableHandle = struct OpaqueExecutable*;

struct KernelNode {
  FunctionHandle function = nullptr;
  unsigned gridX = 1, gridY = 1, gridZ = 1;
  unsigned blockX = 1, blockY = 1, blockZ = 1;
  unsigned sharedBytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
  void* kernel = nullptr;
  ContextHandle context = nullptr;
};

inline constexpr int kOutOfMemory = 2;
inline constexpr int kNoDevice = 100;
inline constexpr int kMultiprocessorCount = 16;
inline constexpr int kComputeMode = 20;
inline constexpr int kProhibitedMode = 2;
inline constexpr int kComputeCapabilityMajor = 75;
inline constexpr int kComputeCapabilityMinor = 76;
inline constexpr int kMaxDynamicSharedBytes = 8;
inline constexpr int kJitErrorLog = 5;
inline constexpr int kJitErrorLogBytes = 6;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr int kRelaxedCapture = 2;

// X(member, symbol, parameters...)
// clang-format off
#define VMX_CUDA_FUNCTIONS(X) \
  X(init,              cuInit,                            unsigned) \
  X(getVersion,        cuDriverGetVersion,                int*) \
  X(getErrorName,      cuGetErrorName,                    int, const char**) \
  X(getErrorString,    cuGetErrorString,                  int, const char**) \
  X(countDevices,      cuDeviceGetCount,                  int*) \
  X(getDevice,         cuDeviceGet,                       int*, int) \
  X(getDeviceName,     cuDeviceGetName,                   char*, int, int) \
  X(getAttribute,      cuDeviceGetAttribute,              int*, int, int) \
  X(retainContext,     cuDevicePrimaryCtxRetain,          ContextHandle*, int) \
  X(pushContext,       cuCtxPushCurrent_v2,               ContextHandle) \
  X(popContext,        cuCtxPopCurrent_v2,                ContextHandle*) \
  X(awaitContext,      cuCtxSynchronize) \
  X(loadModule,        cuModuleLoadDataEx,                ModuleHandle*, const void*, unsigned, int*, void**) \
  X(unloadModule,      cuModuleUnload,                    ModuleHandle) \
  X(getFunction,       cuModuleGetFunction,               FunctionHandle*, ModuleHandle, const char*) \
  X(setAttribute,      cuFuncSetAttribute,                FunctionHandle, int, int) \
  X(allocate,          cuMemAlloc_v2,                     Address*, size_t) \
  X(release,           cuMemFree_v2,                      Address) \
  X(getMemoryInfo,     cuMemGetInfo_v2,                   size_t*, size_t*) \
  X(allocatePinned,    cuMemHostAlloc,                    void**, size_t, unsigned) \
  X(releasePinned,     cuMemFreeHost,                     void*) \
  X(copyToDevice,      cuMemcpyHtoDAsync_v2,              Address, const void*, size_t, StreamHandle) \
  X(copyToHost,        cuMemcpyDtoHAsync_v2,              void*, Address, size_t, StreamHandle) \
  X(copyOnDevice,      cuMemcpyDtoDAsync_v2,              Address, Address, size_t, StreamHandle) \
  X(fill,              cuMemsetD8Async,                   Address, unsigned char, size_t, StreamHandle) \
  X(createStream,      cuStreamCreate,                    StreamHandle*, unsigned) \
  X(destroyStream,     cuStreamDestroy_v2,                StreamHandle) \
  X(awaitStream,       cuStreamSynchronize,               StreamHandle) \
  X(getStreamId,       cuStreamGetId,                     StreamHandle, unsigned long long*) \
  X(getCaptureStatus,  cuStreamIsCapturing,               StreamHandle, int*) \
  X(swapCaptureMode,   cuThreadExchangeStreamCaptureMode, int*) \
  X(followEvent,       cuStreamWaitEvent,                 StreamHandle, EventHandle, unsigned) \
  X(createEvent,       cuEventCreate,                     EventHandle*, unsigned) \
  X(destroyEvent,      cuEventDestroy_v2,                 EventHandle) \
  X(recordEvent,       cuEventRecord,                     EventHandle, StreamHandle) \
  X(queryEvent,        cuEventQuery,                      EventHandle) \
  X(awaitEvent,        cuEventSynchronize,                EventHandle) \
  X(getElapsedTime,    cuEventElapsedTime,                float*, EventHandle, EventHandle) \
  X(launchKernel,      cuLaunchKernel,                    FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, StreamHandle, void**, void**) \
  X(createGraph,       cuGraphCreate,                     GraphHandle*, unsigned) \
  X(destroyGraph,      cuGraphDestroy,                    GraphHandle) \
  X(addNode,           cuGraphAddKernelNode_v2,           NodeHandle*, GraphHandle, const NodeHandle*, size_t, const KernelNode*) \
  X(instantiate,       cuGraphInstantiateWithFlags,       ExecutableHandle*, GraphHandle, unsigned long long) \
  X(updateNode,        cuGraphExecKernelNodeSetParams_v2, ExecutableHandle, NodeHandle, const KernelNode*) \
  X(destroyExecutable, cuGraphExecDestroy,                ExecutableHandle) \
  X(launchGraph,       cuGraphLaunch,                     ExecutableHandle, StreamHandle)
// clang-format on

/// Throws the UserError for a result other than 0.
[[noreturn]] void failDriver(const char* symbol, int result);
void logDriverFailure(const char* symbol, int result) noexcept;

template <typename... Parameters>
struct DriverFunction {
  void operator()(Parameters... arguments) const {
    if (const int result = call(arguments...)) failDriver(symbol, result);
  }
  /// For cleaning up, where a failure can only be logged.
  void orLog(Parameters... arguments) const noexcept {
    if (const int result = call(arguments...)) logDriverFailure(symbol, result);
  }

  const char* symbol = nullptr;
  int (*call)(Parameters...) = nullptr;
};

struct Driver {
#define VMX_MEMBER(member, symbol, ...) DriverFunction<__VA_ARGS__> member = {#symbol};
  VMX_CUDA_FUNCTIONS(VMX_MEMBER)
#undef VMX_MEMBER

  int version = 0;  // 12040 for CUDA 12.4
};

/// Opens libcuda.so.1, or the library that the variable VMX_CUDA_DRIVER names, for good. Throws UserError.
const Driver& driver();

}  // namespace vmx::cuda
