// JITLink is told that the image lies at address 0. The code is position-independent, so it then runs at any page.

#include "compiler/cpu/link/image_linker.h"

#include <llvm/BinaryFormat/ELF.h>
#include <llvm/ExecutionEngine/JITLink/ELF.h>

#include <algorithm>
#include <tuple>

#include "compiler/cpu/link/elf_image.h"
#include "format/error.h"

namespace vmx::compiler {
namespace {

namespace jitlink = llvm::jitlink;

/// Gives an object's sections their places at the end of the image.
class ImageMemory : public jitlink::JITLinkMemoryManager {
 public:
  std::vector<std::byte> bytes = std::vector<std::byte>(kElfHeaderBytes);

  void allocate(const jitlink::JITLinkDylib*, jitlink::LinkGraph& graph, OnAllocatedFunction done) override {
    jitlink::BasicLayout layout(graph);
    for (auto& [group, segment] : layout.segments()) {
      segment.Addr = llvm::orc::ExecutorAddr(llvm::alignTo(bytes.size(), segment.Alignment));
      bytes.resize(segment.Addr.getValue() + segment.ContentSize + segment.ZeroFillSize);
    }
    for (auto& [group, segment] : layout.segments()) {
      segment.WorkingMem = reinterpret_cast<char*>(bytes.data()) + segment.Addr.getValue();
    }
    if (llvm::Error error = layout.apply()) return done(std::move(error));
    done(std::make_unique<Placed>());
  }
  void deallocate(std::vector<FinalizedAlloc>, OnDeallocatedFunction done) override { done(llvm::Error::success()); }

 private:
  struct Placed : InFlightAlloc {
    void abandon(OnAbandonedFunction done) override { done(llvm::Error::success()); }
    void finalize(OnFinalizedFunction done) override { done(FinalizedAlloc()); }
  };
};

struct Linkage {
  ImageMemory memory;
  std::vector<ImageSymbol> symbols;
  std::string failure;  // no exception may pass through LLVM
};

/// The link of one object. Every step completes before it returns.
class ObjectLink : public jitlink::JITLinkContext {
 public:
  explicit ObjectLink(Linkage& linkage) : JITLinkContext(nullptr), linkage_(linkage) {}

  jitlink::JITLinkMemoryManager& getMemoryManager() override { return linkage_.memory; }
  void notifyFailed(llvm::Error error) override { linkage_.failure = llvm::toString(std::move(error)); }
  void notifyFinalized(jitlink::JITLinkMemoryManager::FinalizedAlloc) override {}

  /// The default passes add stubs and tables of absolute addresses.
  bool shouldAddDefaultTargetPasses(const llvm::Triple&) const override { return false; }

  void lookup(const LookupMap& imports, std::unique_ptr<jitlink::JITLinkAsyncLookupContinuation> next) override {
    jitlink::AsyncLookupResult places;
    for (const auto& [name, flags] : imports) {
      const auto symbol = std::ranges::find(linkage_.symbols, name.str(), &ImageSymbol::name);
      if (symbol == linkage_.symbols.end()) return next->run(llvm::createStringError("a kernel imports " + name));
      places[name] = {llvm::orc::ExecutorAddr(symbol->offset), llvm::JITSymbolFlags::Callable};
    }
    next->run(std::move(places));
  }

  llvm::Error notifyResolved(jitlink::LinkGraph& graph) override {
    for (const jitlink::Symbol* symbol : graph.defined_symbols()) {
      if (!symbol->isCallable()) continue;
      linkage_.symbols.push_back({symbol->getName().str(), symbol->getAddress().getValue(), symbol->getSize()});
    }
    for (const jitlink::Section& section : graph.sections()) {
      if (section.getMemProt() != llvm::orc::MemProt::Read || section.empty()) continue;
      const jitlink::SectionRange range(section);
      linkage_.symbols.push_back({"constants", range.getStart().getValue(), range.getSize(), false});
    }
    return llvm::Error::success();
  }

 private:
  Linkage& linkage_;
};

std::unique_ptr<jitlink::LinkGraph> linkGraphOf(std::string_view object) {
  auto graph = jitlink::createLinkGraphFromELFObject({object, "kernels"});
  if (!graph) throw InternalError("an object file cannot be read: {}", llvm::toString(graph.takeError()));
  return std::move(*graph);
}

}  // namespace

std::unordered_set<std::string> functionsIn(std::string_view object) {
  std::unordered_set<std::string> names;
  if (object.empty()) return names;
  const std::unique_ptr<jitlink::LinkGraph> graph = linkGraphOf(object);
  for (const jitlink::Symbol* symbol : graph->defined_symbols()) {
    if (symbol->isCallable()) names.insert(symbol->getName().str());
  }
  return names;
}

LinkedImage linkImage(std::span<const std::vector<char>> objects, std::string_view library,
                      const std::vector<std::string>& names) {
  std::vector<std::unique_ptr<jitlink::LinkGraph>> graphs;
  std::unordered_set<std::string_view> imports;
  for (const std::vector<char>& object : objects) {
    jitlink::LinkGraph& graph = *graphs.emplace_back(linkGraphOf({object.data(), object.size()}));
    for (jitlink::Symbol* symbol : graph.defined_symbols()) symbol->setLive(true);
    for (const jitlink::Symbol* symbol : graph.external_symbols()) imports.insert(symbol->getName());
  }
  if (!imports.empty() && !library.empty()) {
    graphs.insert(graphs.begin(), linkGraphOf(library));
    for (jitlink::Symbol* symbol : graphs[0]->defined_symbols()) symbol->setLive(imports.contains(symbol->getName()));
  }
  const uint16_t machine = graphs.at(0)->getTargetTriple().isAArch64() ? llvm::ELF::EM_AARCH64 : llvm::ELF::EM_X86_64;
  Linkage linkage;
  for (std::unique_ptr<jitlink::LinkGraph>& graph : graphs) {
    jitlink::link_ELF(std::move(graph), std::make_unique<ObjectLink>(linkage));
    if (!linkage.failure.empty()) throw InternalError("the kernels cannot be linked: {}", linkage.failure);
  }
  // JITLink lists symbols in the order of their addresses in this process, which differs from run to run.
  std::ranges::sort(linkage.symbols, {}, [](const ImageSymbol& each) { return std::tie(each.offset, each.name); });

  LinkedImage image = {.bytes = std::move(linkage.memory.bytes)};
  for (const std::string& name : names) {
    const auto symbol = std::ranges::find(linkage.symbols, name, &ImageSymbol::name);
    VMX_ASSERT(symbol != linkage.symbols.end());
    image.entries.push_back(symbol->offset);
  }
  wrapAsElf(image.bytes, linkage.symbols, machine);
  return image;
}

}  // namespace vmx::compiler
