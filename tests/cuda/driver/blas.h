#pragma once

#include <array>

#include "tests/cuda/driver/api.h"

// The part of cuBLASLt that the stand-in has.

struct BlasHeuristic {
  std::array<uint64_t, 8> algorithm;
  size_t workspaceBytes;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

STANDIN_EXPORT int cublasLtCreate(CuHandle* library);
STANDIN_EXPORT int cublasLtDestroy(CuHandle library);
STANDIN_EXPORT int cublasLtMatmulDescCreate(CuHandle* product, int computeType, int scaleType);
STANDIN_EXPORT int cublasLtMatmulDescDestroy(CuHandle product);
STANDIN_EXPORT int cublasLtMatmulDescSetAttribute(CuHandle product, int attribute, const void* value, size_t size);
STANDIN_EXPORT int cublasLtMatrixLayoutCreate(CuHandle* layout, int type, uint64_t rows, uint64_t columns,
                                              int64_t pitch);
STANDIN_EXPORT int cublasLtMatrixLayoutDestroy(CuHandle layout);
STANDIN_EXPORT int cublasLtMatrixLayoutSetAttribute(CuHandle layout, int attribute, const void* value, size_t size);
STANDIN_EXPORT int cublasLtMatmulPreferenceCreate(CuHandle* preference);
STANDIN_EXPORT int cublasLtMatmulPreferenceDestroy(CuHandle preference);
STANDIN_EXPORT int cublasLtMatmulPreferenceSetAttribute(CuHandle preference, int attribute, const void* value,
                                                        size_t size);
STANDIN_EXPORT int cublasLtMatmulAlgoGetHeuristic(CuHandle library, CuHandle product, CuHandle layoutA,
                                                  CuHandle layoutB, CuHandle layoutC, CuHandle layoutD,
                                                  CuHandle preference, int wanted, BlasHeuristic* results, int* count);
STANDIN_EXPORT int cublasLtMatmul(CuHandle library, CuHandle product, const float* alpha, uint64_t a, CuHandle layoutA,
                                  uint64_t b, CuHandle layoutB, const float* beta, uint64_t c, CuHandle layoutC,
                                  uint64_t d, CuHandle layoutD, const std::array<uint64_t, 8>* algorithm,
                                  uint64_t workspace, size_t workspaceBytes, CuHandle stream);
