// Reads the PTX that LLVM and nvcc write: kernels without calls, in one dimension, with static or dynamic shared
// memory.

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "tests/cuda/driver/decode.h"
#include "tests/cuda/driver/failure.h"

namespace standin {
namespace {

class Tokens {
 public:
  explicit Tokens(std::string_view text) : text_(text) { next(); }

  /// Empty at the end.
  std::string_view peek() const { return token_; }
  std::string_view next() {
    const std::string_view taken = token_;
    while (at_ < text_.size()) {
      if (text_[at_] == '/' && text_.substr(at_).starts_with("//")) {
        at_ = std::min(text_.find('\n', at_), text_.size());
      } else if (text_[at_] <= ' ') {
        ++at_;
      } else {
        break;
      }
    }
    const size_t start = at_;
    while (at_ < text_.size()) {
      if (text_[at_] == ':' && text_.substr(at_).starts_with("::")) {
        at_ += 2;
      } else if (isInWord(text_[at_])) {
        ++at_;
      } else {
        break;
      }
    }
    if (at_ == start && at_ < text_.size()) ++at_;
    token_ = text_.substr(start, at_ - start);
    return taken;
  }
  bool take(std::string_view token) { return token_ == token && !next().empty(); }
  void expect(std::string_view token) {
    if (!take(token)) refuse(token_, "unexpected");
  }
  bool atNumber() const { return token_ == "-" || (!token_.empty() && std::isdigit(token_[0]) != 0); }
  /// A float gives its bits.
  uint64_t number() {
    if (take("-")) return -number();
    const std::string_view token = next();
    const bool isHex = token.size() > 2 && token[0] == '0' && std::strchr("xXfFdD", token[1]) != nullptr;
    const char* last = token.data() + token.size() - (token.ends_with('U') ? 1 : 0);
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(&token[isHex ? 2 : 0], last, value, isHex ? 16 : 10);
    if (error != std::errc() || end != last) refuse(token, "not a number:");
    return value;
  }
  [[noreturn]] void refuse(std::string_view part, const char* why) const {
    throw Failure(Result::InvalidPtx, "line {}: {} `{}`", 1 + std::count(text_.begin(), part.begin(), '\n'), why, part);
  }

 private:
  static bool isInWord(char c) { return std::isalnum(c) != 0 || c == '.' || c == '%' || c == '_' || c == '$'; }

  std::string_view text_;
  size_t at_ = 0;
  std::string_view token_;
};

using Addresses = std::unordered_map<std::string_view, uint64_t>;

struct Variable {
  std::string_view name;
  uint32_t elementBytes = 0;
  uint64_t count = 1;
};

/// What follows a state space.
Variable readVariable(Tokens& tokens) {
  if (tokens.take(".align")) tokens.number();
  const std::string_view type = tokens.next();
  Variable variable = {tokens.next(), Mnemonic(type).takeType().bits / 8u};
  if (variable.elementBytes == 0) tokens.refuse(type, "unknown type");
  if (tokens.take("[")) {
    variable.count = tokens.atNumber() ? tokens.number() : 0;
    tokens.expect("]");
  }
  return variable;
}

class KernelReader {
 public:
  KernelReader(Tokens& tokens, Addresses addresses, Addresses sharedSizes)
      : tokens_(tokens), addresses_(std::move(addresses)), sharedSizes_(std::move(sharedSizes)) {}

  Kernel read() {
    readHead();
    tokens_.expect("{");
    readScope();
    kernel_.code.push_back({.flow = Flow::Exit});
    for (const auto& [position, label] : branches_) {
      if (!labels_.contains(label)) tokens_.refuse(label, "unknown label");
      kernel_.code[position].offset = labels_[label];
    }
    return std::move(kernel_);
  }

 private:
  struct Declaration {
    std::string_view name;
    Register first;
    uint32_t count = 0;  // 0 for a single register, whose name has no number added
  };

  Register declare(std::string_view name, uint32_t count) {
    declarations_.push_back({name, kernel_.registerCount, count});
    kernel_.registerCount += std::max(count, 1u);
    return declarations_.back().first;
  }

  void readHead() {
    kernel_.name = tokens_.next();
    tokens_.expect("(");
    while (tokens_.take(".param")) {
      const Variable parameter = readVariable(tokens_);
      if (parameter.count != 1) tokens_.refuse(parameter.name, "an array as parameter:");
      kernel_.parameters.push_back({declare(parameter.name, 0), parameter.elementBytes});
      tokens_.take(",");
    }
    tokens_.expect(")");
    for (;;) {
      if (tokens_.take(".maxntid")) {
        kernel_.maxThreads = tokens_.number();
        while (tokens_.take(",")) kernel_.maxThreads *= tokens_.number();
      } else if (tokens_.take(".minnctapersm") || tokens_.take(".maxnreg")) {
        tokens_.number();
      } else {
        return;
      }
    }
  }

  void readScope() {
    const size_t outer = declarations_.size();
    while (!tokens_.take("}")) {
      if (tokens_.take("{")) {
        readScope();
      } else if (tokens_.take(".reg")) {
        readRegisters();
      } else if (tokens_.take(".local")) {
        const Variable variable = readVariable(tokens_);
        addresses_[variable.name] = (kernel_.localBytes + 63) / 64 * 64;
        kernel_.localBytes = addresses_[variable.name] + variable.count * variable.elementBytes;
        tokens_.expect(";");
      } else if (tokens_.take(".shared")) {
        const Variable variable = readVariable(tokens_);
        sharedSizes_[variable.name] = variable.count * variable.elementBytes;
        tokens_.expect(";");
      } else if (tokens_.take(".pragma")) {
        while (!tokens_.peek().empty() && tokens_.next() != ";") continue;
      } else {
        readStatement();
      }
    }
    declarations_.resize(outer);
  }

  void readRegisters() {
    const bool arePredicates = tokens_.next() == ".pred";
    do {
      const std::string_view name = tokens_.next();
      const bool isRange = tokens_.take("<");
      for (Register each = declare(name, isRange ? tokens_.number() : 0); arePredicates && each < kernel_.registerCount;
           ++each)
        predicates_.insert(each);
      if (isRange) tokens_.expect(">");
    } while (tokens_.take(","));
    tokens_.expect(";");
  }

  Register constant(uint64_t value) {
    const auto [entry, isNew] = kernel_.constants.try_emplace(value, kernel_.registerCount);
    if (isNew) ++kernel_.registerCount;
    return entry->second;
  }

  Register readValue() {
    if (tokens_.atNumber()) return constant(tokens_.number());
    const std::string_view name = tokens_.next();
    const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    uint32_t number = UINT32_MAX;
    std::from_chars(name.data() + stem.size(), name.data() + name.size(), number);
    for (size_t i = declarations_.size(); i-- > 0;) {
      const Declaration& declared = declarations_[i];
      if (declared.count == 0 && declared.name == name) return declared.first;
      if (number < declared.count && declared.name == stem) return declared.first + number;
    }
    if (sharedSizes_.contains(name) &&
        addresses_.try_emplace(name, SharedMemory::kStart + kernel_.staticSharedBytes).second) {
      kernel_.staticSharedBytes += (sharedSizes_[name] + 15) / 16 * 16;
    }
    if (!addresses_.contains(name)) tokens_.refuse(name, "unknown name");
    return constant(addresses_[name]);
  }

  void readOperands(Instruction& instruction) {
    do {
      if (tokens_.take("{")) {
        readOperands(instruction);
        tokens_.expect("}");
        continue;
      }
      if (instruction.operandCount == instruction.operands.size()) tokens_.refuse(tokens_.peek(), "too many operands:");
      const bool isAddress = tokens_.take("[");
      instruction.operands[instruction.operandCount++] = readValue();
      instruction.endsInPredicate = predicates_.contains(instruction.operands[instruction.operandCount - 1]);
      if (tokens_.take("|")) instruction.secondResult = readValue();
      if (!isAddress) continue;
      // cp.async has two addresses, and keeps the first offset in `mode`.
      instruction.mode = static_cast<int>(instruction.offset);
      instruction.offset = tokens_.take("+") ? static_cast<int64_t>(tokens_.number()) : 0;
      tokens_.expect("]");
    } while (tokens_.take(","));
  }

  void readStatement() {
    Instruction instruction;
    const char* start = tokens_.peek().data();
    if (tokens_.take("@")) {
      instruction.negatesGuard = tokens_.take("!");
      instruction.guard = readValue();
    }
    const std::string_view word = tokens_.next();
    if (tokens_.take(":")) {
      if (!labels_.emplace(word, kernel_.code.size()).second) tokens_.refuse(word, "a second label");
      return;
    }
    Mnemonic mnemonic(word);
    if (mnemonic.name() == "bra") {
      branches_.emplace_back(kernel_.code.size(), tokens_.next());
    } else if (tokens_.peek() != ";") {
      readOperands(instruction);
    }
    instruction.text = {start, tokens_.peek().begin()};
    tokens_.expect(";");
    if (!decode(mnemonic, instruction) || !mnemonic.isUsedUp()) tokens_.refuse(instruction.text, "unknown instruction");
    kernel_.code.push_back(instruction);
  }

  bool decode(Mnemonic& mnemonic, Instruction& instruction) {
    if (mnemonic.name() == "bra" || mnemonic.name() == "ret" || mnemonic.name() == "exit") {
      mnemonic.take("uni");
      instruction.flow = mnemonic.name() == "bra" ? Flow::Branch : Flow::Exit;
      return instruction.operandCount == 0;
    }
    if (mnemonic.name() == "bar" && instruction.operands[0] == constant(0) && mnemonic.take("sync")) {
      instruction.flow = Flow::Barrier;
      return instruction.operandCount == 1;
    }
    if (instruction.secondResult != kSink && mnemonic.name() != "shfl") return false;
    for (const auto decoder : {decodeMatrices, decodeAccess, decodeConversion, decodeCollective, decodeArithmetic}) {
      const Meaning meaning = decoder(mnemonic, instruction);
      instruction.run = meaning.run;
      if (meaning.run != nullptr) return meaning.operandCount == instruction.operandCount;
    }
    return false;
  }

  Tokens& tokens_;
  Addresses addresses_;
  Addresses sharedSizes_;  // a static variable gets its address when the kernel first names it
  Kernel kernel_;
  std::unordered_set<Register> predicates_;
  std::vector<Declaration> declarations_ = {{"_", kSink},
                                            {"%tid.x", kThreadNumber},
                                            {"%laneid", kLaneNumber},
                                            {"%ctaid.x", kBlockNumber},
                                            {"%ntid.x", kThreadCount},
                                            {"%nctaid.x", kBlockCount}};
  std::unordered_map<std::string_view, int64_t> labels_;
  std::vector<std::pair<size_t, std::string_view>> branches_;
};

void readInitialValues(Tokens& tokens, const Variable& variable, Bytes bytes) {
  std::fill_n(bytes.marks, variable.count * variable.elementBytes, kDefined);
  if (!tokens.take("=")) return;
  const bool isList = tokens.take("{");
  uint64_t i = 0;
  do {
    const uint64_t value = tokens.number();
    std::memcpy(bytes.data + i * variable.elementBytes, &value, variable.elementBytes);
  } while (++i < variable.count && tokens.take(","));
  if (isList) tokens.expect("}");
}

}  // namespace

Module::Module(std::string text, Memory& memory) : text_(std::move(text)), memory_(memory) {
  Tokens tokens(text_);
  Addresses addresses;
  Addresses sharedSizes;
  tokens.expect(".version");
  if (const std::string_view version = tokens.next(); version < "7.0" || version > "8.0") {
    throw Failure(Result::UnsupportedPtxVersion, "PTX {} is not from 7.0 to 8.0", version);
  }
  for (const char* word : {".target", "sm_80", ".address_size", "64"}) tokens.expect(word);
  try {
    while (!tokens.peek().empty()) {
      tokens.take(".visible");
      if (tokens.take(".entry")) {
        kernels_.push_back(KernelReader(tokens, addresses, sharedSizes).read());
        continue;
      }
      if (tokens.take(".extern")) {
        tokens.expect(".shared");
        addresses[readVariable(tokens).name] = SharedMemory::kStart;
      } else if (tokens.take(".shared")) {
        const Variable variable = readVariable(tokens);
        sharedSizes[variable.name] = variable.count * variable.elementBytes;
      } else {
        if (!tokens.take(".const")) tokens.expect(".global");
        const Variable variable = readVariable(tokens);
        const uint64_t size = variable.count * variable.elementBytes;
        addresses[variable.name] = variables_.emplace_back(memory.allocate(size));
        readInitialValues(tokens, variable, memory.locate(variables_.back(), size));
      }
      tokens.expect(";");
    }
  } catch (const Failure&) {
    freeVariables();
    throw;
  }
}

Module::~Module() { freeVariables(); }

void Module::freeVariables() {
  for (const uint64_t address : variables_) memory_.free(address);
}

}  // namespace standin
