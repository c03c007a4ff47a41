// Column-major products with alpha 1, and beta 0 or 1. An algorithm relies on all the alignment and workspace that its
// preference allowed, as a real one may.

#include "tests/cuda/driver/blas.h"

#include <algorithm>
#include <cstring>
#include <numbers>

#include "tests/cuda/driver/decode.h"
#include "tests/cuda/driver/device.h"

using namespace standin;

namespace {

constexpr int kFloat = 0, kHalf = 2, kBrain = 14, kComputeFloat = 68, kComputeTf32 = 77;
constexpr int kBias = 4;
// Attributes: of a layout, a product and a preference. Those below 0 can only be given at the start.
constexpr int kType = -1, kRows = -2, kColumns = -3, kPitch = -4, kBatch = 5, kStride = 6;
constexpr int kCompute = -5, kTransposesA = 3, kTransposesB = 4, kEpilogue = 7, kBiasAddress = 8, kBiasType = 26;
constexpr int kWorkspace = 1, kReductions = 3, kAlignmentA = 5, kAlignmentB = 6, kAlignmentC = 7, kAlignmentD = 8;

struct Attribute {
  int64_t value;
  size_t size = 4;
};

struct Descriptor {
  std::map<int, Attribute> attributes;

  int64_t operator[](int attribute) const { return attributes.at(attribute).value; }
};

struct Tables {
  Handles<Descriptor> libraries, products, layouts, preferences;
};

Tables& tables() {
  static Tables& all = *new Tables();
  return all;
}

int call(const char* name, Needs needs, const std::function<void(Device&)>& body) {
  constexpr int kInvalidValue = 7;
  return Device::get().call(name, needs, body) == 0 ? 0 : kInvalidValue;
}

int create(const char* name, Handles<Descriptor>& table, CuHandle* handle, const Descriptor& descriptor) {
  return call(name, Needs::Init, [&](Device&) { *handle = table.add(std::make_shared<Descriptor>(descriptor)); });
}

int destroy(const char* name, Handles<Descriptor>& table, CuHandle handle) {
  return call(name, Needs::Init, [&](Device&) { table.remove(handle); });
}

int set(const char* name, Handles<Descriptor>& table, CuHandle handle, int attribute, const void* value, size_t size) {
  return call(name, Needs::Init, [&](Device&) {
    const auto found = table[handle]->attributes.find(attribute);
    if (found == table[handle]->attributes.end() || found->second.size != size) {
      throw Failure(Result::InvalidValue, "no attribute {} of {} bytes", attribute, size);
    }
    found->second.value = 0;
    std::memcpy(&found->second.value, value, size);
  });
}

struct Matrix {
  uint64_t address;
  int64_t type, rows, columns, rowStep, columnStep, batch, stride;

  Matrix(uint64_t start, const Descriptor& layout, bool isTransposed)
      : address(start),
        type(layout[kType]),
        rows(layout[kRows]),
        columns(layout[kColumns]),
        rowStep(1),
        columnStep(layout[kPitch]),
        batch(layout[kBatch]),
        stride(layout[kStride]) {
    if ((type != kFloat && type != kHalf && type != kBrain) || rows < 1 || columns < 1 || columnStep < rows) {
      throw Failure(Result::InvalidValue, "a matrix of type {}, {} x {}, with pitch {}", type, rows, columns,
                    columnStep);
    }
    if (!isTransposed) return;
    std::swap(rows, columns);
    std::swap(rowStep, columnStep);
  }

  size_t size() const { return type == kFloat ? 4 : 2; }
  Bytes at(Memory& memory, int64_t product, int64_t row, int64_t column, Access access) const {
    return memory.at(address + (product * stride + row * rowStep + column * columnStep) * size(), size(), access);
  }
  /// Row by row.
  std::vector<float> read(Memory& memory, int64_t product, bool isTf32) const {
    std::vector<float> values(rows * columns);
    for (int64_t i = 0; i < rows * columns; ++i) {
      const Bytes bytes = at(memory, product, i / columns, i % columns, Access::Read);
      if (std::memchr(bytes.marks, kUndefined, size()) != nullptr) {
        throw Failure(Result::LaunchFailed, "an operand of cublasLtMatmul is uninitialised");
      }
      uint64_t bits = 0;
      std::memcpy(&bits, bytes.data, size());
      values[i] = type == kHalf    ? float{fromBits<Half>(bits)}
                  : type == kBrain ? fromBrainBits(bits)
                  : isTf32         ? truncatedToTf32(bits + (std::isfinite(fromBits<float>(bits)) ? 0x1000 : 0))
                                   : fromBits<float>(bits);
    }
    return values;
  }
  void write(Memory& memory, int64_t product, int64_t row, int64_t column, float value) const {
    const Bytes bytes = at(memory, product, row, column, Access::Write);
    const uint64_t bits = type == kHalf ? toBits(Half(value)) : type == kBrain ? toBrainBits(value) : toBits(value);
    std::memcpy(bytes.data, &bits, size());
    std::memset(bytes.marks, kDefined, size());
  }
};

void multiply(Memory& memory, const Descriptor& product, const Matrix& a, const Matrix& b, const Matrix* c,
              const Matrix& d) {
  std::vector<float> bias(d.rows);
  if ((product[kEpilogue] & kBias) != 0) {
    Matrix vector = d;
    vector.address = product[kBiasAddress];
    vector.columns = 1;
    if (product[kBiasType] >= 0) vector.type = product[kBiasType];
    bias = vector.read(memory, 0, false);
  }
  for (int64_t p = 0; p < d.batch; ++p) {
    const std::vector<float> left = a.read(memory, p, product[kCompute] == kComputeTf32);
    const std::vector<float> right = b.read(memory, p, product[kCompute] == kComputeTf32);
    const std::vector<float> added = c != nullptr ? c->read(memory, p, false) : std::vector<float>(d.rows * d.columns);
    for (int64_t row = 0; row < d.rows; ++row) {
      std::vector<float> sums(d.columns);
      for (int64_t k = 0; k < a.columns; ++k) {
        for (int64_t j = 0; j < d.columns; ++j) sums[j] += left[row * a.columns + k] * right[k * d.columns + j];
      }
      for (int64_t j = 0; j < d.columns; ++j) {
        d.write(memory, p, row, j, sums[j] + added[row * d.columns + j] + bias[row]);
      }
    }
  }
}

}  // namespace

int cublasLtCreate(CuHandle* library) { return create(__func__, tables().libraries, library, {}); }
int cublasLtDestroy(CuHandle library) { return destroy(__func__, tables().libraries, library); }

int cublasLtMatmulDescCreate(CuHandle* product, int computeType, int scaleType) {
  return create(__func__, tables().products, product,
                {{{kCompute, {scaleType == kFloat ? computeType : -1}},
                  {kTransposesA, {0}},
                  {kTransposesB, {0}},
                  {kEpilogue, {1}},
                  {kBiasAddress, {0, 8}},
                  {kBiasType, {-1}}}});
}
int cublasLtMatmulDescDestroy(CuHandle product) { return destroy(__func__, tables().products, product); }
int cublasLtMatmulDescSetAttribute(CuHandle product, int attribute, const void* value, size_t size) {
  return set(__func__, tables().products, product, attribute, value, size);
}

int cublasLtMatrixLayoutCreate(CuHandle* layout, int type, uint64_t rows, uint64_t columns, int64_t pitch) {
  return create(__func__, tables().layouts, layout,
                {{{kType, {type}},
                  {kRows, {static_cast<int64_t>(rows)}},
                  {kColumns, {static_cast<int64_t>(columns)}},
                  {kPitch, {pitch}},
                  {kBatch, {1}},
                  {kStride, {0, 8}}}});
}
int cublasLtMatrixLayoutDestroy(CuHandle layout) { return destroy(__func__, tables().layouts, layout); }
int cublasLtMatrixLayoutSetAttribute(CuHandle layout, int attribute, const void* value, size_t size) {
  return set(__func__, tables().layouts, layout, attribute, value, size);
}

int cublasLtMatmulPreferenceCreate(CuHandle* preference) {
  return create(__func__, tables().preferences, preference,
                {{{kWorkspace, {0, 8}},
                  {kReductions, {0}},
                  {kAlignmentA, {256}},
                  {kAlignmentB, {256}},
                  {kAlignmentC, {256}},
                  {kAlignmentD, {256}}}});
}
int cublasLtMatmulPreferenceDestroy(CuHandle preference) { return destroy(__func__, tables().preferences, preference); }
int cublasLtMatmulPreferenceSetAttribute(CuHandle preference, int attribute, const void* value, size_t size) {
  return set(__func__, tables().preferences, preference, attribute, value, size);
}

int cublasLtMatmulAlgoGetHeuristic(CuHandle library, CuHandle, CuHandle, CuHandle, CuHandle, CuHandle,
                                   CuHandle preference, int, BlasHeuristic* results, int* count) {
  constexpr int kNotSupported = 15;
  const int status = call(__func__, Needs::Context, [&](Device& device) {
    tables().libraries[library];
    const Descriptor& allowed = *tables().preferences[preference];
    results[0] = {.workspaceBytes = static_cast<size_t>(allowed[kWorkspace])};
    std::ranges::copy(std::array{allowed[kAlignmentA], allowed[kAlignmentB], allowed[kAlignmentD], allowed[kWorkspace],
                                 allowed[kAlignmentC]},
                      results[0].algorithm.begin());
    *count = device.setting("declines_gemms") == 0 ? 1 : 0;
  });
  return status == 0 && *count == 0 ? kNotSupported : status;
}

int cublasLtMatmul(CuHandle library, CuHandle product, const float* alpha, uint64_t a, CuHandle layoutA, uint64_t b,
                   CuHandle layoutB, const float* beta, uint64_t c, CuHandle layoutC, uint64_t d, CuHandle layoutD,
                   const std::array<uint64_t, 8>* algorithm, uint64_t workspace, size_t workspaceBytes,
                   CuHandle stream) {
  return call(__func__, Needs::Context, [&](Device& device) {
    tables().libraries[library];
    const Matrix addend(c, *tables().layouts[layoutC], false);
    const bool adds = *beta == 1;
    const Descriptor how = *tables().products[product];
    const Matrix left(a, *tables().layouts[layoutA], how[kTransposesA] != 0);
    const Matrix right(b, *tables().layouts[layoutB], how[kTransposesB] != 0);
    const Matrix result(d, *tables().layouts[layoutD], false);
    if (left.rows != result.rows || left.columns != right.rows || right.columns != result.columns ||
        left.batch != result.batch || right.batch != result.batch) {
      throw Failure(Result::InvalidValue, "the sizes of the matrices do not agree");
    }
    const bool isTf32 = how[kCompute] == kComputeTf32 && left.type == kFloat;
    if (*alpha != 1 || (*beta != 0 && !adds) || (how[kCompute] != kComputeFloat && !isTf32) ||
        left.type != right.type || (result.type != left.type && result.type != kFloat)) {
      throw Failure(Result::InvalidValue, "the stand-in has no product of these types and scales");
    }
    const auto needs = algorithm != nullptr ? *algorithm : std::array<uint64_t, 8>{256, 256, 256, 0, 256};
    if (a % needs[0] != 0 || b % needs[1] != 0 || d % needs[2] != 0 || c % needs[4] != 0 || workspace % 256 != 0) {
      throw Failure(Result::InvalidValue, "a matrix is less aligned than the preference said");
    }
    if (workspaceBytes < needs[3]) throw Failure(Result::InvalidValue, "the workspace is smaller than was said");
    device.enqueue(stream, [=, &device] {
      if (workspaceBytes != 0) {
        std::memset(device.memory.at(workspace, workspaceBytes, Access::Write).marks, kUndefined, workspaceBytes);
      }
      multiply(device.memory, how, left, right, adds ? &addend : nullptr, result);
    });
  });
}
