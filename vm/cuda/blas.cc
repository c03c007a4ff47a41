// cuBLASLt's matrices lie column by column, so c = a * b is asked of it as transpose(c) = transpose(b) * transpose(a).

#include "vm/cuda/blas.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "format/dtype.h"
#include "vm/cuda/device.h"
#include "vm/log.h"

namespace vmx::cuda {
namespace {

constexpr size_t kMaxPlans = 1024;
constexpr uint64_t kMaxWorkspaceBytes = uint64_t{32} << 20;

const blas::Library& lt() { return *blas::library(); }

void set(const auto& function, auto handle, int attribute, auto value) {
  function(handle, attribute, static_cast<const void*>(&value), sizeof value);
}

void logFailure(const auto& function, auto handle) {
  if (const int status = function.call(handle)) log(LogLevel::Warning, "{} gave status {}", function.symbol, status);
}

uint32_t alignmentOf(const void* data) {
  const Address bits = addressOf(data) | 256;
  return bits & -bits;
}

/// The library wants a matrix even if it adds none.
const void* addendOf(const Gemm& gemm) { return gemm.addend != nullptr ? gemm.addend : gemm.c; }

/// -1 for a type that the library is not given.
int typeOf(int64_t dtype) {
  const auto is = [&](DType wanted) { return dtype == static_cast<int64_t>(wanted); };
  return is(DType::F32) ? blas::kF32 : is(DType::F16) ? blas::kF16 : is(DType::BF16) ? blas::kBf16 : -1;
}

bool isWithinReach(const Gemm& gemm) {
  const GemmShape& s = gemm.shape;
  return typeOf(s.operandType) >= 0 && typeOf(s.resultType) >= 0 && std::min({s.m, s.n, s.k, s.batch}) > 0 &&
         std::max({s.m, s.n, s.k, s.batch, s.pitchA, s.pitchB, s.pitchC}) <= std::numeric_limits<int32_t>::max() &&
         alignmentOf(gemm.bias) >= 16;
}

}  // namespace

int64_t flopsOf(const GemmShape& shape) {
  return static_cast<int64_t>(uint64_t{2} * shape.batch * shape.m * shape.n * shape.k);
}

int64_t trafficOf(const GemmShape& shape) {
  const auto width = [](int64_t dtype) -> uint64_t { return typeOf(dtype) == blas::kF32 ? 4 : 2; };
  const uint64_t operands = width(shape.operandType) * (shape.m + shape.n) * shape.k;
  return static_cast<int64_t>((operands + width(shape.resultType) * shape.m * shape.n) * shape.batch);
}

void Blas::Destroy::operator()(blas::Handle handle) const { logFailure(lt().destroy, handle); }
void Blas::Destroy::operator()(blas::Operation operation) const { logFailure(lt().destroyOperation, operation); }
void Blas::Destroy::operator()(blas::Layout layout) const { logFailure(lt().destroyLayout, layout); }
void Blas::Destroy::operator()(blas::Preference preference) const { logFailure(lt().destroyPreference, preference); }

bool Blas::start() {
  if (!std::exchange(hasStarted_, true) && blas::library() != nullptr) {
    blas::Handle handle = nullptr;
    const int status = lt().create.call(&handle);
    if (status == 0) handle_.reset(handle);
    if (status != 0) log(LogLevel::Warning, "cuBLASLt does not start (status {}); VMX's own kernels serve", status);
  }
  return handle_ != nullptr;
}

const Blas::Plan* Blas::plan(const Gemm& gemm) {
  if (!isWithinReach(gemm) || !start()) return nullptr;
  Key key = {alignmentOf(gemm.a), alignmentOf(gemm.b), alignmentOf(gemm.c), alignmentOf(addendOf(gemm)),
             gemm.bias != nullptr ? 1 : 0};
  std::memcpy(&key[5], &gemm.shape, sizeof gemm.shape);
  if (const auto found = plans_.find(key); found != plans_.end()) return found->second.get();
  if (plans_.size() == kMaxPlans) plans_.clear();
  return plans_.emplace(key, makePlan(gemm)).first->second.get();
}

Blas::Owned<blas::Layout> Blas::makeLayout(int64_t dtype, int64_t rows, int64_t columns, int64_t pitch, int64_t batch,
                                           int64_t stride) {
  blas::Layout layout = nullptr;
  lt().createLayout(&layout, typeOf(dtype), rows, columns, pitch);
  Owned<blas::Layout> owned(layout);
  if (batch > 1) {
    set(lt().setLayout, layout, blas::kBatchCount, static_cast<int32_t>(batch));
    set(lt().setLayout, layout, blas::kBatchStride, stride);
  }
  return owned;
}

std::unique_ptr<Blas::Plan> Blas::makePlan(const Gemm& gemm) const {
  const GemmShape& s = gemm.shape;
  const bool flipsB = s.transposesB != 0;
  auto plan = std::make_unique<Plan>();
  blas::Operation operation = nullptr;
  const bool rounds = s.allowsTf32 != 0 && typeOf(s.operandType) == blas::kF32;
  lt().createOperation(&operation, rounds ? blas::kComputeTf32 : blas::kComputeF32, blas::kF32);
  plan->operation.reset(operation);
  set(lt().setOperation, operation, blas::kTransposeA, int32_t{flipsB});
  set(lt().setOperation, operation, blas::kEpilogue, gemm.bias != nullptr ? blas::kBias : blas::kPlain);
  if (gemm.bias != nullptr) set(lt().setOperation, operation, blas::kBiasPointer, gemm.bias);
  plan->left = makeLayout(s.operandType, flipsB ? s.k : s.n, flipsB ? s.n : s.k, s.pitchB, s.batch, s.strideB);
  plan->right = makeLayout(s.operandType, s.k, s.m, s.pitchA, s.batch, s.strideA);
  plan->result = makeLayout(s.resultType, s.n, s.m, s.pitchC, s.batch, s.strideC);
  return chooseAlgorithm(gemm, *plan) ? std::move(plan) : nullptr;
}

bool Blas::chooseAlgorithm(const Gemm& gemm, Plan& plan) const {
  blas::Preference preference = nullptr;
  lt().createPreference(&preference);
  const Owned<blas::Preference> owned(preference);
  set(lt().setPreference, preference, blas::kMaxWorkspace, kMaxWorkspaceBytes);
  set(lt().setPreference, preference, blas::kReductionSchemes, blas::kReduceInComputeType);
  set(lt().setPreference, preference, blas::kAlignmentA, alignmentOf(gemm.b));
  set(lt().setPreference, preference, blas::kAlignmentB, alignmentOf(gemm.a));
  set(lt().setPreference, preference, blas::kAlignmentC, alignmentOf(addendOf(gemm)));
  set(lt().setPreference, preference, blas::kAlignmentD, alignmentOf(gemm.c));
  int found = 0;
  const int status =
      lt().findAlgorithms.call(handle_.get(), plan.operation.get(), plan.left.get(), plan.right.get(),
                               plan.result.get(), plan.result.get(), preference, 1, &plan.choice, &found);
  if (status == 0 && found > 0 && plan.choice.status == 0) return true;
  log(LogLevel::Debug, "cuBLASLt declines {} x {} x {} (status {})", gemm.shape.m, gemm.shape.n, gemm.shape.k, status);
  return false;
}

void Blas::run(const Plan& plan, const Gemm& gemm, std::byte* workspace, StreamHandle stream) {
  constexpr float kOne = 1;
  const float beta = gemm.addend != nullptr ? 1 : 0;
  if (gemm.bias != nullptr) set(lt().setOperation, plan.operation.get(), blas::kBiasPointer, gemm.bias);
  lt().multiply(handle_.get(), plan.operation.get(), &kOne, gemm.b, plan.left.get(), gemm.a, plan.right.get(), &beta,
                addendOf(gemm), plan.result.get(), gemm.c, plan.result.get(), &plan.choice.algorithm, workspace,
                plan.choice.workspaceBytes, stream);
}

}  // namespace vmx::cuda
