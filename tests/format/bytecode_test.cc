#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <fstream>
#include <functional>
#include <sstream>

#include "format/disassembler.h"
#include "format/reader.h"
#include "format/verifier.h"
#include "tests/support/matchers.h"
#include "tests/support/paths.h"
#include "tests/support/program_builder.h"

namespace vmx::test {
namespace {

using testing::ElementsAre;

uint32_t word(Opcode opcode) { return static_cast<uint32_t>(opcode); }

TEST(Assembler, NumbersConstantsFirstAndResolvesLabels) {
  Assembler assembler;
  const Assembler::Integer sum = assembler.newInteger();
  const Assembler::Label end = assembler.newLabel();
  assembler.emit(Opcode::Jump, {end});
  assembler.emit(Opcode::Add, {sum, assembler.constant(7), assembler.constant(7)});
  assembler.place(end);
  assembler.emit(Opcode::Return);
  fb::FunctionT function;
  assembler.finish(function);
  EXPECT_THAT(function.code, ElementsAre(word(Opcode::Jump), 6, word(Opcode::Add), 1, 0, 0, word(Opcode::Return)));
  EXPECT_THAT(function.constants, ElementsAre(7));
  EXPECT_EQ(function.integer_registers, 2);
}

TEST(Assembler, RefusesWhatDoesNotFitTheTable) {
  Assembler assembler;
  const Assembler::Integer one = assembler.constant(1);
  EXPECT_THROW(assembler.emit(Opcode::Move, {one, one}), InternalError);
  EXPECT_THROW(assembler.emit(Opcode::Move, {assembler.newBuffer(), one}), InternalError);
  EXPECT_THROW(assembler.emit(Opcode::Move, {assembler.newInteger()}), InternalError);
  EXPECT_THROW(assembler.emit(Opcode::Check, {one, 0U, one}), InternalError);
}

TEST(Assembler, RefusesALabelThatWasNeverPlaced) {
  Assembler assembler;
  assembler.emit(Opcode::Jump, {assembler.newLabel()});
  fb::FunctionT function;
  EXPECT_THROW(assembler.finish(function), InternalError);
}

TEST(Disassembler, ShowsConstantsNamesAndNodes) {
  const fb::ExecutableT executable = countingProgram().finish();
  EXPECT_EQ(disassemble(executable, *executable.functions[0]), R"(     0  input   b0, 'steps'
     3  read    i2, b0, 0
     7  move    i3, 0
    10  add     i3, i3, 1
    14  equal   i4, i3, i2
    18  unless  i4, @10
    21  output  b1, 'count', 0, []
    26  launch  kernel0, s0, 1, 0, 0, 0, [b1], [i3]  ; node0
    37  return
)");
}

/// A check that the verifier refuses the sum program after `damage`.
auto verifyAfter(const std::function<void(fb::ExecutableT&, fb::FunctionT&)>& damage) {
  return [=] {
    fb::ExecutableT executable = readProgram(sumProgram().resident().program);
    damage(executable, *executable.functions[0]);
    verify(executable);
  };
}

auto verifyCode(const std::vector<uint32_t>& code) {
  return verifyAfter([=](auto&, auto& function) { function.code = code; });
}

auto isRefused(const std::string& text) { return failsWith(ErrorKind::InvalidModel, text); }

TEST(Verifier, RefusesMalformedCode) {
  const uint32_t end = word(Opcode::Return);
  EXPECT_THAT(verifyCode({}), isRefused("runs off the end"));
  EXPECT_THAT(verifyCode({word(Opcode::Threads), 5}), isRefused("runs off the end"));
  EXPECT_THAT(verifyCode({999}), isRefused("unknown opcode 999"));
  EXPECT_THAT(verifyCode({word(Opcode::Check), 0, 0, ~0U}), isRefused("runs past the end"));
  EXPECT_THAT(verifyCode({word(Opcode::Jump), 1}), isRefused("operand 'to' of 'jump'"));
  EXPECT_THAT(verifyCode({word(Opcode::Move), 0, 0, end}), isRefused("operand 'd' of 'move'"));
  EXPECT_THAT(verifyCode({word(Opcode::Input), 0, 0, end}), isRefused("operand 'd' of 'input'"));
  EXPECT_THAT(verifyCode({word(Opcode::Size), 5, 0, 2, end}), isRefused("'size' at 0 does not fit"));
  EXPECT_THAT(verifyCode({word(Opcode::Check), 0, 0, 0, end}), isRefused("'check' at 0 does not fit"));
  EXPECT_THAT(verifyCode({word(Opcode::Output), 1, 0, 0, 1, 0, end}), isRefused("'output' at 0 does not fit"));
}

TEST(Verifier, RefusesTablesThatDisagreeWithTheCode) {
  EXPECT_THAT(verifyAfter([](auto& file, auto&) { file.kernels[0]->integer_count = 2; }), isRefused("'launch'"));
  EXPECT_THAT(verifyAfter([](auto& file, auto&) { file.sites.pop_back(); }), isRefused("operand 'site'"));
  EXPECT_THAT(verifyAfter([](auto& file, auto&) { file.sites[0]->faults = {9}; }), isRefused("a fault"));
  EXPECT_THAT(verifyAfter([](auto& file, auto&) { file.weights[0] = {0, 9}; }), isRefused("outside its segment"));
  EXPECT_THAT(verifyAfter([](auto& file, auto&) { file.weights.clear(); }), isRefused("missing weight"));
  EXPECT_THAT(verifyAfter([](auto&, auto& function) { function.regions = 0; }), isRefused("operand 'region'"));
  EXPECT_THAT(verifyAfter([](auto&, auto& function) { function.inputs[0]->dtype = 8; }), isRefused("invalid type"));
  EXPECT_THAT(verifyAfter([](auto&, auto& function) { function.integer_registers = 1; }), isRefused("registers"));
}

std::string instructionTable() {
  std::string table = "| opcode | instruction | meaning |\n|---|---|---|\n";
  for (size_t number = 0; number < kOpcodes.size(); ++number) {
    const OpcodeInfo& info = kOpcodes[number];
    std::string spelling(info.mnemonic);
    for (const OperandInfo& operand : std::span(info.operands).first(info.operandCount)) {
      spelling += fmt::format(" {}:{}{}", operand.name, static_cast<char>(operand.kind), operand.isList ? "*" : "");
    }
    table += fmt::format("| {} | `{}` | {} |\n", number, spelling, info.meaning);
  }
  return table;
}

TEST(Docs, InstructionPageEndsWithTheOpcodeTable) {
  const std::string path = std::string(paths::kSourceFolder) + "/docs/instructions.md";
  const std::string page = (std::ostringstream() << std::ifstream(path).rdbuf()).str();
  const std::string current = page.substr(0, page.find("| opcode |")) + instructionTable();
  if (std::getenv("VMX_UPDATE_DOCS") != nullptr) std::ofstream(path) << current;
  EXPECT_EQ(page, current) << "run this test with VMX_UPDATE_DOCS=1 to rewrite the table";
}

}  // namespace
}  // namespace vmx::test
