#include "compiler/codegen/llvm_passes.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Target/TargetMachine.h>

#include <algorithm>

#include "compiler/codegen/code_state.h"
#include "format/error.h"
#include "format/file.h"

namespace vmx::compiler {
namespace {

class BackEndPasses : public llvm::legacy::PassManager {
 public:
  explicit BackEndPasses(std::span<const std::string_view> skipped) : skipped_(skipped) {}

  void add(llvm::Pass* pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (info == nullptr || std::ranges::count(skipped_, std::string_view(info->getPassArgument())) == 0) {
      PassManager::add(owned.release());
    }
  }

 private:
  std::span<const std::string_view> skipped_;
};

}  // namespace

std::vector<char> compileModule(llvm::Module& module, llvm::TargetMachine& machine, const LlvmRecipe& recipe,
                                const std::filesystem::path& dump) {
  std::string text;
  llvm::raw_string_ostream textStream(text);
  if (llvm::verifyModule(module, &textStream)) throw InternalError("a kernel is not valid LLVM IR: {}", text);
  cleanUp(module, machine, recipe.cleanup);
  if (!dump.empty()) {
    module.print(textStream, nullptr);
    writeFile(dump, std::array{std::as_bytes(std::span(text))});
  }

  llvm::SmallVector<char, 0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  {
    BackEndPasses passes(recipe.skipped);  // flushes its assembly text only when it goes
    const auto type =
        recipe.form == Emitted::Object ? llvm::CodeGenFileType::ObjectFile : llvm::CodeGenFileType::AssemblyFile;
    VMX_ASSERT(!machine.addPassesToEmitFile(passes, stream, nullptr, type));
    passes.run(module);
  }
  return {bytes.begin(), bytes.end()};
}

}  // namespace vmx::compiler
