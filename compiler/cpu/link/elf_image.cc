#include "compiler/cpu/link/elf_image.h"

#include <llvm/BinaryFormat/ELF.h>
#include <llvm/Support/MathExtras.h>

#include <array>
#include <cstring>
#include <span>

#include "format/layout.h"

namespace vmx::compiler {
namespace {

namespace elf = llvm::ELF;

enum SectionNumber : uint16_t { NoSection, TextSection, SymbolSection, StringSection, SectionCount };

/// Returns where the elements begin.
template <typename Elements>
uint64_t appendAligned(std::vector<std::byte>& image, const Elements& elements) {
  image.resize(llvm::alignTo(image.size(), alignof(uint64_t)));
  const uint64_t offset = image.size();
  const auto bytes = std::as_bytes(std::span(elements));
  image.insert(image.end(), bytes.begin(), bytes.end());
  return offset;
}

elf::Elf64_Ehdr fileHeader(uint64_t sectionsOffset, uint16_t machine) {
  return {.e_ident = {0x7f, 'E', 'L', 'F', elf::ELFCLASS64, elf::ELFDATA2LSB, elf::EV_CURRENT},
          .e_type = elf::ET_DYN,
          .e_machine = machine,
          .e_version = elf::EV_CURRENT,
          .e_phoff = sizeof(elf::Elf64_Ehdr),
          .e_shoff = sectionsOffset,
          .e_ehsize = sizeof(elf::Elf64_Ehdr),
          .e_phentsize = sizeof(elf::Elf64_Phdr),
          .e_phnum = 1,
          .e_shentsize = sizeof(elf::Elf64_Shdr),
          .e_shnum = SectionCount,
          .e_shstrndx = StringSection};
}

}  // namespace

void wrapAsElf(std::vector<std::byte>& image, const std::vector<ImageSymbol>& symbols, uint16_t machine) {
  const uint64_t codeEnd = image.size();
  std::string strings(1, '\0');
  auto addString = [&](const std::string& text) {
    const auto offset = static_cast<uint32_t>(strings.size());
    strings += text + '\0';
    return offset;
  };

  std::vector<elf::Elf64_Sym> table(1);
  for (const ImageSymbol& symbol : symbols) {
    table.push_back({.st_name = addString(symbol.name),
                     .st_shndx = TextSection,
                     .st_value = symbol.offset,
                     .st_size = symbol.bytes});
    table.back().setBindingAndType(elf::STB_LOCAL, symbol.isFunction ? elf::STT_FUNC : elf::STT_OBJECT);
  }

  std::array<elf::Elf64_Shdr, SectionCount> sections = {};
  sections[TextSection] = {.sh_name = addString(".text"),
                           .sh_type = elf::SHT_PROGBITS,
                           .sh_flags = elf::SHF_ALLOC | elf::SHF_EXECINSTR,
                           .sh_addr = kElfHeaderBytes,
                           .sh_offset = kElfHeaderBytes,
                           .sh_size = codeEnd - kElfHeaderBytes};
  sections[SymbolSection] = {.sh_name = addString(".symtab"),
                             .sh_type = elf::SHT_SYMTAB,
                             .sh_offset = appendAligned(image, table),
                             .sh_size = std::span(table).size_bytes(),
                             .sh_link = StringSection,
                             .sh_info = static_cast<uint32_t>(table.size()),  // the count of local symbols
                             .sh_entsize = sizeof(elf::Elf64_Sym)};
  sections[StringSection] = {.sh_name = addString(".strtab"),
                             .sh_type = elf::SHT_STRTAB,
                             .sh_offset = appendAligned(image, strings),
                             .sh_size = strings.size()};

  const struct {
    elf::Elf64_Ehdr file;
    elf::Elf64_Phdr segment;
  } headers = {fileHeader(appendAligned(image, sections), machine),
               {.p_type = elf::PT_LOAD,
                .p_flags = elf::PF_R | elf::PF_X,
                .p_filesz = codeEnd,
                .p_memsz = codeEnd,
                .p_align = kPageBytes}};
  static_assert(sizeof headers <= kElfHeaderBytes);
  std::memcpy(image.data(), &headers, sizeof headers);
}

}  // namespace vmx::compiler
