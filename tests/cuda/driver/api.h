#pragma once

#include <cstddef>
#include <cstdint>

#include "tests/cuda/driver/standin.h"

// The part of CUDA's Driver API that the stand-in has, with every handle as an integer.

using CuHandle = uintptr_t;

struct CuKernelNode {
  CuHandle function;
  unsigned gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes;
  void** parameters;
  void** extra;
  CuHandle kernel, context;
};

// NOLINTBEGIN(readability-identifier-naming)
STANDIN_EXPORT int cuInit(unsigned flags);
STANDIN_EXPORT int cuDriverGetVersion(int* version);
STANDIN_EXPORT int cuGetErrorName(int result, const char** text);
STANDIN_EXPORT int cuGetErrorString(int result, const char** text);
STANDIN_EXPORT int cuDeviceGetCount(int* count);
STANDIN_EXPORT int cuDeviceGet(int* device, int ordinal);
STANDIN_EXPORT int cuDeviceGetName(char* name, int size, int device);
STANDIN_EXPORT int cuDeviceGetAttribute(int* value, int attribute, int device);
STANDIN_EXPORT int cuDevicePrimaryCtxRetain(CuHandle* context, int device);
STANDIN_EXPORT int cuDevicePrimaryCtxRelease_v2(int device);
STANDIN_EXPORT int cuCtxPushCurrent_v2(CuHandle context);
STANDIN_EXPORT int cuCtxPopCurrent_v2(CuHandle* context);
STANDIN_EXPORT int cuCtxGetCurrent(CuHandle* context);
STANDIN_EXPORT int cuCtxSynchronize();

STANDIN_EXPORT int cuMemAlloc_v2(uint64_t* address, size_t size);
STANDIN_EXPORT int cuMemFree_v2(uint64_t address);
STANDIN_EXPORT int cuMemGetInfo_v2(size_t* free, size_t* total);
STANDIN_EXPORT int cuMemHostAlloc(void** address, size_t size, unsigned flags);
STANDIN_EXPORT int cuMemFreeHost(void* address);
STANDIN_EXPORT int cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t size, CuHandle stream);
STANDIN_EXPORT int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t size, CuHandle stream);
STANDIN_EXPORT int cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t size, CuHandle stream);
STANDIN_EXPORT int cuMemsetD8Async(uint64_t to, unsigned char value, size_t size, CuHandle stream);

STANDIN_EXPORT int cuStreamCreate(CuHandle* stream, unsigned flags);
STANDIN_EXPORT int cuStreamDestroy_v2(CuHandle stream);
STANDIN_EXPORT int cuStreamSynchronize(CuHandle stream);
STANDIN_EXPORT int cuStreamWaitEvent(CuHandle stream, CuHandle event, unsigned flags);
STANDIN_EXPORT int cuStreamGetId(CuHandle stream, uint64_t* id);
STANDIN_EXPORT int cuStreamBeginCapture_v2(CuHandle stream, int mode);
STANDIN_EXPORT int cuStreamEndCapture(CuHandle stream, CuHandle* graph);
STANDIN_EXPORT int cuStreamIsCapturing(CuHandle stream, int* status);
STANDIN_EXPORT int cuThreadExchangeStreamCaptureMode(int* mode);
STANDIN_EXPORT int cuEventQuery(CuHandle event);
STANDIN_EXPORT int cuEventCreate(CuHandle* event, unsigned flags);
STANDIN_EXPORT int cuEventDestroy_v2(CuHandle event);
STANDIN_EXPORT int cuEventRecord(CuHandle event, CuHandle stream);
STANDIN_EXPORT int cuEventSynchronize(CuHandle event);
STANDIN_EXPORT int cuEventElapsedTime(float* milliseconds, CuHandle start, CuHandle end);

STANDIN_EXPORT int cuModuleLoadDataEx(CuHandle* module, const void* text, unsigned count, int* options, void** values);
STANDIN_EXPORT int cuModuleUnload(CuHandle module);
STANDIN_EXPORT int cuModuleGetFunction(CuHandle* function, CuHandle module, const char* name);
STANDIN_EXPORT int cuFuncSetAttribute(CuHandle function, int attribute, int value);
STANDIN_EXPORT int cuLaunchKernel(CuHandle function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                                  unsigned blockY, unsigned blockZ, unsigned sharedBytes, CuHandle stream,
                                  void** parameters, void** extra);
STANDIN_EXPORT int cuGraphCreate(CuHandle* graph, unsigned flags);
STANDIN_EXPORT int cuGraphDestroy(CuHandle graph);
STANDIN_EXPORT int cuGraphAddKernelNode_v2(CuHandle* node, CuHandle graph, const CuHandle* dependencies, size_t count,
                                           const CuKernelNode* kernel);
STANDIN_EXPORT int cuGraphInstantiateWithFlags(CuHandle* exec, CuHandle graph, uint64_t flags);
STANDIN_EXPORT int cuGraphExecKernelNodeSetParams_v2(CuHandle exec, CuHandle node, const CuKernelNode* kernel);
STANDIN_EXPORT int cuGraphExecDestroy(CuHandle exec);
STANDIN_EXPORT int cuGraphLaunch(CuHandle exec, CuHandle stream);
// NOLINTEND(readability-identifier-naming)
