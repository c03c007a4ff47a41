#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "tests/cuda/driver/memory.h"

// PTX, decoded once. Every operand is a register: so are numbers, parameters and the thread's own number.
namespace standin {

struct Warp;
struct Instruction;

using Register = uint32_t;
using Handler = void (*)(Warp&, const Instruction&);

// The registers that every kernel starts with.
inline constexpr Register kSink = 0;  // `_`
inline constexpr Register kThreadNumber = 1;
inline constexpr Register kLaneNumber = 2;
inline constexpr Register kBlockNumber = 3;
inline constexpr Register kThreadCount = 4;
inline constexpr Register kBlockCount = 5;
inline constexpr Register kFixedRegisters = 6;

enum class Flow : uint8_t {
  Next,
  Branch,
  Exit,
  Barrier,
  Members,    // waits for the living lanes that its last operand names
  WholeWarp,  // waits for all 32 lanes
};

/// As in the top bits of a generic address.
enum class Space : uint8_t { Generic, Global, Shared, Local };

struct Type {
  char kind = 0;  // b, u, s, f, p(red), or (b)r(ain float)
  uint8_t bits = 0;

  bool operator==(const Type&) const = default;
  bool isFloat() const { return kind == 'f' || kind == 'r'; }
};

struct Instruction {
  Handler run = nullptr;
  Flow flow = Flow::Next;
  bool negatesGuard = false;
  Register guard = kSink;
  /// In the order written, with vectors spread out.
  std::array<Register, 32> operands = {};
  /// The predicate after a `|`.
  Register secondResult = kSink;
  bool endsInPredicate = false;
  uint8_t operandCount = 0;
  Space space = Space::Generic;
  Type type;
  Type sourceType;
  /// What a handler makes of it.
  int mode = 0;
  /// Of the address, or the target of a branch.
  int64_t offset = 0;
  std::string_view text;
};

struct Kernel {
  struct Parameter {
    Register value;
    uint32_t bytes;
  };

  std::string name;
  std::vector<Parameter> parameters;
  std::vector<Instruction> code;
  std::map<uint64_t, Register> constants;
  Register registerCount = kFixedRegisters;
  uint32_t localBytes = 0;
  uint32_t staticSharedBytes = 0;
  uint32_t maxThreads = 1024;
  uint32_t maxSharedBytes = 48 << 10;
};

/// The kernels point into the text, so it does not move.
class Module {
 public:
  /// Throws at anything that it does not know.
  Module(std::string text, Memory& memory);
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  std::vector<Kernel>& kernels() { return kernels_; }

 private:
  void freeVariables();

  std::string text_;
  Memory& memory_;
  std::vector<Kernel> kernels_;
  std::vector<uint64_t> variables_;
};

struct Launch {
  const Kernel* kernel = nullptr;
  uint32_t blocks = 0;
  uint32_t threads = 0;
  uint32_t sharedBytes = 0;
  std::vector<uint64_t> arguments;
};

struct Statistics {
  /// Each counts once for a warp.
  int64_t instructions = 0;
  int64_t matrixProducts = 0;
  /// The extra turns that `ldmatrix` would take for rows in the same banks.
  int64_t bankConflicts = 0;
};

/// Runs the blocks one by one, in an order that is left to chance. Throws at the first fault, or when a block has run
/// `branchLimit` branches.
Statistics run(const Launch& launch, Memory& memory, std::mt19937_64& chance, int64_t branchLimit);

}  // namespace standin
