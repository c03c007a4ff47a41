#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "format/cuda_abi.h"
#include "format/disassembler.h"
#include "format/dtype.h"
#include "format/file.h"
#include "format/instruction.h"
#include "format/reader.h"
#include "tools/command.h"
#include "tools/json.h"

namespace vmx::tools {
namespace {

struct Flags {
  std::string model;
  bool bytecode = false;
  bool shapes = false;
  std::string extract;
  bool json = false;
};

using Tensors = std::vector<std::unique_ptr<fb::TensorT>>;

/// How many fused groups hold each composite.
std::map<std::string, int> countComposites(const fb::ExecutableT& executable) {
  std::map<std::string, int> counts;
  for (const auto& site : executable.sites) {
    if (site->continues) continue;
    for (const std::string& name : site->composites) ++counts[name];
  }
  return counts;
}

/// Empty for the first function of its name on the CPU.
std::string placeOf(const fb::ExecutableT& executable, const fb::FunctionT& function) {
  if (function.device == fb::Device::Cuda) return " on cuda";
  const auto image = std::ranges::find(executable.images, function.code_set, &fb::ImageT::code_set);
  return function.code_set != 0 && image != executable.images.end() ? " on " + (*image)->target : "";
}

const char* deviceOf(const fb::FunctionT& function) { return function.device == fb::Device::Cuda ? "cuda" : "cpu"; }

/// What a CUDA function leaves to the host, with the copies before and after.
struct HostStep {
  std::string kind;  // "fetch", "send" or "external"
  std::string what;
};

std::vector<HostStep> hostStepsOf(const fb::ExecutableT& executable, const fb::FunctionT& function) {
  std::vector<HostStep> steps;
  for (size_t position = 0; function.device == fb::Device::Cuda && position < function.code.size();) {
    const Instruction at = decode(function.code, position);
    position = at.end;
    if (at.opcode == Opcode::Fetch || at.opcode == Opcode::Send) {
      const fb::SiteT& site = *executable.sites[at.word("site")];
      steps.push_back({at.opcode == Opcode::Fetch ? "fetch" : "send", describeSite(site.composites, site.nodes)});
    } else if (at.opcode == Opcode::Invoke) {
      steps.push_back({"external", executable.externals[at.word("operator")]->node});
    }
  }
  return steps;
}

void printTensors(const char* role, const Tensors& tensors) {
  for (const auto& tensor : tensors) {
    printLine("  {:<7}{}: {}{}", role, tensor->name, describeType(*tensor),
              tensor->holds_strings ? ", the codes of strings" : "");
  }
}

void printShapes(const fb::FunctionT& function) {
  printLine();
  printLine("  contract:{}", function.contract.empty() ? " none" : "");
  for (const std::string& condition : function.contract) printLine("    {}", condition);
  printLine("  symbols:{}", function.symbols.empty() ? " none" : "");
  for (const auto& symbol : function.symbols) {
    printLine("    {}{}{}, from {}", symbol->name, symbol->expression.empty() ? "" : " = ", symbol->expression,
              symbol->origin);
  }
}

void printText(const ExecutableFile& file, const Flags& flags) {
  const fb::ExecutableT& executable = file.executable();
  const auto row = [](const char* label, const std::string& text) {
    if (!text.empty()) printLine("{:<11}{}", label, text);
  };
  row("file", fmt::format("{}, format {}, compiled by VMX {}", describeBytes(file.size()), executable.format_version,
                          executable.compiler_version));
  row("graph", executable.metadata->graph_name);
  row("producer", executable.metadata->producer);
  for (const auto& property : executable.metadata->properties) row("property", property->key + " = " + property->value);
  row("weights", fmt::format("{}, {}", executable.weights.size(), describeBytes(executable.weight_segment->size())));
  row("kernels", fmt::format("{}, launched from {} sites", executable.kernels.size(), executable.sites.size()));
  for (const auto& image : executable.images) row("code", image->target + ", " + describeBytes(image->segment->size()));
  for (const auto& [name, count] : countComposites(executable)) row("composite", fmt::format("{} x {}", name, count));
  for (const auto& use : executable.externals) {
    row("external", fmt::format("{} (node '{}')", operatorName(use->domain, use->name), use->node));
  }
  for (const auto& function : executable.functions) {
    printLine();
    printLine("function {}{}", function->name, placeOf(executable, *function));
    printTensors("input", function->inputs);
    printTensors("output", function->outputs);
    for (const HostStep& step : hostStepsOf(executable, *function)) printLine("  host   {}: {}", step.kind, step.what);
    if (flags.shapes) printShapes(*function);
    if (flags.bytecode) fmt::print("\n{}", disassemble(executable, *function));
  }
}

Json listOf(const auto& items, const auto& describe) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(describe(*item));
  return list;
}

Json describeTensor(const fb::TensorT& tensor) {
  const auto describeSize = [](const fb::DimensionT& dim) {
    if (dim.size >= 0) return Json(dim.size);
    return dim.name.empty() ? Json() : Json(dim.name);
  };
  return {{"name", tensor.name},
          {"dtype", nameOf(DType{tensor.dtype})},
          {"shape", listOf(tensor.dims, describeSize)},
          {"dynamic_rank", tensor.dynamic_rank}};
}

Json describeFunction(const fb::ExecutableT& executable, const fb::FunctionT& function, const Flags& flags) {
  Json json = {{"name", function.name},
               {"device", deviceOf(function)},
               {"code_set", function.code_set},
               {"inputs", listOf(function.inputs, describeTensor)},
               {"outputs", listOf(function.outputs, describeTensor)},
               {"host_steps", Json::array()}};
  if (!function.strings.empty()) json["strings"] = function.strings;
  for (const HostStep& step : hostStepsOf(executable, function)) {
    json["host_steps"].push_back({{"kind", step.kind}, {"what", step.what}});
  }
  if (flags.shapes) {
    json["contract"] = function.contract;
    json["symbols"] = listOf(function.symbols, [](const fb::SymbolT& symbol) {
      return Json{{"name", symbol.name}, {"origin", symbol.origin}, {"expression", symbol.expression}};
    });
  }
  if (flags.bytecode) json["bytecode"] = disassemble(executable, function);
  return json;
}

Json describeMetadata(const fb::MetadataT& metadata) {
  Json properties = Json::object();
  for (const auto& property : metadata.properties) properties[property->key] = property->value;
  return {{"producer", metadata.producer},
          {"graph_name", metadata.graph_name},
          {"graph_description", metadata.graph_description},
          {"domain", metadata.domain},
          {"description", metadata.description},
          {"version", metadata.version},
          {"properties", properties}};
}

Json describeCudaBlocks(const fb::ExecutableT& executable) {
  Json blocks = Json::object();
  for (const auto& kernel : executable.kernels) {
    if (kernel->device == fb::Device::Cuda)
      blocks[kernel->name] = {{"threads", kernel->threads}, {"shared_bytes", kernel->shared_bytes}};
  }
  return blocks;
}

Json describeFile(const ExecutableFile& file, const Flags& flags) {
  const fb::ExecutableT& executable = file.executable();
  const auto image = [](const fb::ImageT& it) { return Json{{"target", it.target}, {"bytes", it.segment->size()}}; };
  const auto kernel = [](const fb::KernelT& it) { return it.name; };
  const auto site = [](const fb::SiteT& it) {
    return Json{{"nodes", it.nodes}, {"composites", it.composites}, {"continues", it.continues}};
  };
  const auto use = [](const fb::ExternalT& it) {
    return Json{{"domain", it.domain}, {"name", it.name}, {"node", it.node}};
  };
  const auto function = [&](const fb::FunctionT& it) { return describeFunction(executable, it, flags); };
  return {{"bytes", file.size()},
          {"format_version", executable.format_version},
          {"compiler_version", executable.compiler_version},
          {"metadata", describeMetadata(*executable.metadata)},
          {"weights", {{"count", executable.weights.size()}, {"bytes", executable.weight_segment->size()}}},
          {"images", listOf(executable.images, image)},
          {"kernels", listOf(executable.kernels, kernel)},
          {"cuda_blocks", describeCudaBlocks(executable)},
          {"sites", listOf(executable.sites, site)},
          {"composites", countComposites(executable)},
          {"externals", listOf(executable.externals, use)},
          {"functions", listOf(executable.functions, function)}};
}

void extractImages(const ExecutableFile& file, const std::filesystem::path& folder) {
  createFolder(folder);
  std::map<std::string, size_t> modules;
  for (const auto& image : file.executable().images) {
    std::string name = image->target;  // comes from the file, and must not lead out of the folder
    std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
    name += isForCuda(image->target) ? fmt::format("-{}.{}", modules[name]++, name == kCudaTarget ? "ptx" : "cubin")
                                     : ".elf";
    writeFile(folder / name, std::array{file.code(*image)});
  }
}

int dump(const Flags& flags) {
  const ExecutableFile file{std::filesystem::path(flags.model)};
  if (!flags.extract.empty()) extractImages(file, flags.extract);
  if (flags.json) {
    printJson(describeFile(file, flags));
  } else {
    printText(file, flags);
  }
  return 0;
}

}  // namespace
}  // namespace vmx::tools

int main(int argc, char** argv) {
  vmx::tools::Flags flags;
  vmx::tools::Command command("vm-dump", "Shows what a .vmx file holds, without running any of its code.",
                              "  vm-dump model.vmx --shapes\n"
                              "  vm-dump model.vmx --extract code && objdump -d code/x86-64-v3.elf\n");
  command.addModel(flags.model, "A .vmx file");
  command.add("--bytecode", flags.bytecode, "Show each function's instructions");
  command.add("--shapes", flags.shapes, "Show each function's shape contract and symbols");
  command.add("--extract", "DIR", flags.extract,
              "Write each code image to DIR/TARGET.elf, DIR/cuda-N.ptx\nor DIR/sm_90-N.cubin");
  command.add("--json", flags.json, "Print JSON");
  return command.main(argc, argv, [&] { return dump(flags); });
}
