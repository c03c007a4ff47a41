#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

// A thin, typed way to write LLVM IR. It keeps LLVM's headers, which are slow to compile, out of the schedules.
namespace llvm {
class Function;
class LLVMContext;
class Module;
class Value;
}  // namespace llvm

namespace vmx::compiler {

class Code;

/// The back end of LLVM that code is written for.
enum class Backend : uint8_t { Cpu, Cuda };

enum class Kind : uint8_t { Bool, I8, I16, I32, I64, F32, F64, Pointer };

int bytesOf(Kind kind);
inline bool isFloat(Kind kind) { return kind == Kind::F32 || kind == Kind::F64; }

/// A scalar or a vector in generated code, or a plain number, which takes the kind of what it meets. A scalar that
/// meets a vector is repeated. Integers are signed unless a function's name says otherwise.
class Val {
 public:
  Val() = default;
  Val(Code& code, llvm::Value* value) : code_(&code), value_(value) {}
  template <std::integral T>
  Val(T number)
      : literal_(Literal::Integer), integer_(static_cast<int64_t>(number)), real_(static_cast<double>(number)) {}
  template <std::floating_point T>
  Val(T number) : literal_(Literal::Real), real_(number) {}

  /// False for the default, which stands for "none", as in "no mask".
  bool exists() const { return value_ != nullptr || isLiteral(); }
  bool isLiteral() const { return literal_ != Literal::None; }
  Kind kind() const;
  /// 1 for a scalar.
  int lanes() const;
  Code& code() const { return *code_; }
  llvm::Value* raw() const { return value_; }

  /// This as a value of the kind of `other`, if it is a plain number.
  Val like(Val other) const;
  Val as(Code& code, Kind kind) const;

 private:
  enum class Literal : uint8_t { None, Integer, Real };

  Code* code_ = nullptr;
  llvm::Value* value_ = nullptr;
  Literal literal_ = Literal::None;
  int64_t integer_ = 0;
  double real_ = 0;
};

Val operator+(Val a, Val b);
Val operator-(Val a, Val b);
Val operator*(Val a, Val b);
/// An integer divisor must not be 0, nor -1 with the least dividend.
Val operator/(Val a, Val b);
Val operator%(Val a, Val b);
Val divideUnsigned(Val a, Val b);
Val operator-(Val a);
Val operator&(Val a, Val b);
Val operator|(Val a, Val b);
Val operator^(Val a, Val b);
Val operator~(Val a);
/// A shift must be by less than the width.
Val operator<<(Val a, Val b);
Val operator>>(Val a, Val b);
Val shiftRightUnsigned(Val a, Val b);

// All are false for NaN.
Val operator<(Val a, Val b);
Val operator<=(Val a, Val b);
inline Val operator>(Val a, Val b) { return b < a; }
inline Val operator>=(Val a, Val b) { return b <= a; }
Val equal(Val a, Val b);
Val lessUnsigned(Val a, Val b);
Val isNan(Val a);

Val select(Val condition, Val a, Val b);
/// With a NaN these give `b`, as one x86 instruction does.
inline Val min(Val a, Val b) { return select(a < b, a, b); }
inline Val max(Val a, Val b) { return select(a > b, a, b); }
/// a * b + c, rounded once where the target can.
Val fma(Val a, Val b, Val c);
Val abs(Val a);
Val sqrt(Val a);
Val floor(Val a);
Val ceil(Val a);
Val roundToEven(Val a);
Val copySign(Val magnitude, Val sign);

/// By value. A float out of an integer's range gives some number, never undefined behaviour.
Val convert(Val a, Kind kind, bool isUnsigned = false);
Val bitcast(Val a, Kind kind);
/// Between the bits of a float16, as an int16, and a float32. Only for targets that have instructions for it.
Val widenHalf(Val bits);
Val narrowToHalf(Val a);

/// A float that LLVM may not merge with what uses it.
Val fenced(Val a);

Val splat(Val a, int lanes);
/// Lanes of `a` and then of `b`, by number.
Val pickLanes(Val a, Val b, std::span<const int> picks);
Val laneOf(Val a, Val lane);
/// Combines the halves of the lanes, a power of two of them, until `left` remain.
Val foldLanes(Val a, const std::function<Val(Val, Val)>& combine, int left = 1);
/// A vector of bools as the low bits of an int64.
Val laneBits(Val mask);
Val countTrailingZeros(Val a);
Val countLeadingZeros(Val a);

/// `count` elements of `kind` further on. With a vector of counts it gives a vector of pointers.
Val advance(Val pointer, Val count, Kind kind);
/// As an int64.
Val addressOf(Val pointer);
/// Through a vector of pointers these gather and scatter. Memory is not touched in lanes that `mask` excludes, which
/// read as 0. The CPU assumes no alignment, and CUDA that of one element.
Val load(Val pointer, Kind kind, int lanes = 1, Val mask = {});
void store(Val pointer, Val value, Val mask = {});
/// Asks for a cache line, into the first-level cache or, if `far`, the second. Any address is harmless.
void prefetch(Val pointer, bool far);
/// The same for a line that is read once, and so should push nothing else out of the caches.
void prefetchOnce(Val pointer);

/// A value that changes. It ends up in a register.
class Variable {
 public:
  /// A plain number needs Val::as first.
  explicit Variable(Val initial);

  Val get() const;
  void set(Val value) const;

 private:
  Val slot_;
  Kind kind_;
  int lanes_;
};

/// An LLVM module under construction, and the place in it where code is being written.
class Code {
 public:
  using Body = std::function<void()>;

  explicit Code(Backend backend = Backend::Cpu);
  ~Code();
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;

  Backend backend() const { return backend_; }
  /// Whether the target has instructions between float16 and float32.
  bool convertsHalves() const { return convertsHalves_ || backend_ == Backend::Cuda; }
  void setConvertsHalves(bool converts) { convertsHalves_ = converts; }

  /// x * 2^n for a whole float n, by one instruction. Null if the target has none; it gives none for what it cannot
  /// take.
  Val (*scaleByPowerOfTwo)(Val x, Val n) = nullptr;
  /// Likewise, the bits of the bfloat16 that is nearest to a float32. Subnormal numbers may become 0.
  Val (*narrowToBrainFloat)(Val x) = nullptr;

  /// Defines a function that returns an int32, which is 0 unless the body leaves early. Definitions may nest.
  /// For CUDA, an exported one is a kernel, which returns nothing.
  llvm::Function* define(const std::string& name, std::span<const Kind> parameters, bool exported,
                         const std::function<void(std::span<const Val>)>& body);
  /// Says that each instruction in the current function's loops counts, so that it gets more of LLVM's time.
  void markInnerLoops();
  /// Lets the current function share its code with others that differ only in what atEntry computes, and if
  /// `constantsMayVary`, in int64 constants and callees. That suits a function whose inner loops are in others.
  void allowMerging(bool constantsMayVary);
  /// A function that another object of the image defines.
  llvm::Function* declare(const std::string& name, std::span<const Kind> parameters);
  /// Drops the exported functions and exports the others, each in a section that the linker may leave out.
  void exportOnlyInternalFunctions();
  /// Tells the names of the functions that need only be declared. May be empty.
  std::function<bool(const std::string& name)> isPrecompiled;
  /// Null if there is none yet.
  llvm::Function* find(const std::string& name) const;
  void call(llvm::Function* function, std::span<const Val> arguments);
  /// Returns from the function if `condition` holds, after running `before`. It is taken to be rare.
  void leaveIf(Val condition, int32_t result, const Body& before);

  Val integer(int64_t value, Kind kind = Kind::I64);
  Val real(double value, Kind kind = Kind::F32);
  /// The vector 0, 1, 2, ...
  Val laneNumbers(int lanes, Kind kind);
  /// Memory that lasts as long as the function's call, aligned to 64.
  Val stack(int64_t bytes);

  /// For an int64 from `begin` to below `end`.
  void loop(Val begin, Val end, Val step, const std::function<void(Val)>& body);
  void loop(Val count, const std::function<void(Val)>& body) { loop(0, count, 1, body); }
  void loopWhile(const std::function<Val()>& condition, const Body& body);
  void when(Val condition, const Body& then, const Body& otherwise = {});
  /// Runs `body(value)` for the one value from `first` to `last` that `selector` is.
  void choose(Val selector, int first, int last, const std::function<void(int)>& body);
  /// Writes `body` at the start of the function, after what earlier such calls wrote. It may not branch.
  void atEntry(const Body& body);

  struct Finished {
    std::unique_ptr<llvm::LLVMContext> context;
    std::unique_ptr<llvm::Module> module;
  };
  /// Ends all writing.
  Finished finish();

  struct State;
  State& state() const { return *state_; }

 private:
  Backend backend_;
  bool convertsHalves_ = false;
  std::unique_ptr<State> state_;
};

}  // namespace vmx::compiler
