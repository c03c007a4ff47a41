#include "format/perf_map.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <tuple>
#include <vector>

#include "format/file.h"

namespace vmx {
namespace {

/// All zeros past the end.
template <typename T>
T readAt(Bytes bytes, uint64_t offset) {
  T value = {};
  if (offset <= bytes.size() && sizeof value <= bytes.size() - offset) {
    std::memcpy(&value, bytes.data() + offset, sizeof value);
  }
  return value;
}

struct Function {
  std::string name;
  Elf64_Sym symbol;
};

std::vector<Function> functionsOf(Bytes elf) {
  const auto header = readAt<Elf64_Ehdr>(elf, 0);
  const auto section = [&](uint64_t i) { return readAt<Elf64_Shdr>(elf, header.e_shoff + i * sizeof(Elf64_Shdr)); };
  std::vector<Function> functions;
  for (uint64_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr table = section(i);
    if (table.sh_type != SHT_SYMTAB) continue;
    for (uint64_t offset = 0; offset < std::min<uint64_t>(table.sh_size, elf.size()); offset += sizeof(Elf64_Sym)) {
      const auto symbol = readAt<Elf64_Sym>(elf, table.sh_offset + offset);
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      std::string name;
      for (uint64_t at = section(table.sh_link).sh_offset + symbol.st_name; readAt<char>(elf, at) >= ' '; ++at) {
        name += readAt<char>(elf, at);
      }
      functions.push_back({std::move(name), symbol});
    }
  }
  return functions;
}

}  // namespace

bool wantsPerfMap() {
  const char* choice = std::getenv("VMX_PERF_MAP");
  // perf sets this variable for the command that it runs.
  return choice != nullptr ? std::string_view(choice) == "1" : std::getenv("PERF_BUILDID_DIR") != nullptr;
}

void addToPerfMap(Bytes elf, std::span<const std::string> names, std::span<const KernelFunction> kernels) {
  const std::vector<Function> functions = functionsOf(elf);
  const auto anchor = std::ranges::find_first_of(functions, names, {}, &Function::name);
  if (anchor == functions.end()) return;
  const KernelFunction kernel = kernels[std::ranges::find(names, anchor->name) - names.begin()];
  const uint64_t base = reinterpret_cast<uint64_t>(kernel) - anchor->symbol.st_value;

  std::string lines;
  for (const auto& [name, symbol] : functions) {
    if (symbol.st_shndx != anchor->symbol.st_shndx) continue;
    lines += fmt::format("{:x} {:x} {}\n", base + symbol.st_value, symbol.st_size, name);
  }
  const std::string path = fmt::format("/tmp/perf-{}.map", getpid());
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
  std::ignore = write(file.number(), lines.data(), lines.size());
}

}  // namespace vmx
