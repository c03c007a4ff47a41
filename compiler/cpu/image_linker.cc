#include "compiler/cpu/image_linker.h"

#include <lld/Common/Driver.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Object/ELFObjectFile.h>
#include <llvm/Support/FileSystem.h>

#include <mutex>

#include "format/error.h"
#include "format/file.h"
#include "format/mapping.h"

LLD_HAS_DRIVER(elf)

namespace vmx::compiler {
namespace {

template <typename T>
T unwrap(llvm::Expected<T> value) {
  if (!value) throw InternalError("a code image cannot be read: {}", llvm::toString(value.takeError()));
  return std::move(*value);
}

void runLld(const std::vector<std::string>& arguments) {
  static std::mutex mutex;  // lld keeps its state in globals
  const std::scoped_lock lock(mutex);
  std::vector<const char*> pointers;
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());
  std::string log;
  llvm::raw_string_ostream stream(log);
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    throw InternalError("lld failed: {}", log);
  }
}

/// lld writes through a mapping, where a full disk is a signal and not an error. So a file as large as the image can be
/// is written first.
void checkRoom(const std::filesystem::path& output, std::span<const std::vector<char>> objects) {
  static constexpr std::array<std::byte, 4 * kPageBytes> kHeaders = {};
  std::vector<Bytes> pieces = {kHeaders};
  for (const std::vector<char>& object : objects) pieces.push_back(std::as_bytes(std::span(object)));
  writeFile(output, pieces);
  std::filesystem::remove(output);
}

std::vector<uint64_t> findEntries(std::span<const std::byte> image, const std::vector<std::string>& names) {
  const llvm::StringRef data(reinterpret_cast<const char*>(image.data()), image.size());
  const auto elf = unwrap(llvm::object::ELF64LEObjectFile::create({data, "image"}));
  for (const auto& segment : unwrap(elf.getELFFile().program_headers())) {
    VMX_ASSERT((segment.p_flags & llvm::ELF::PF_X) == 0 || segment.p_offset == segment.p_vaddr);
  }
  for (const auto& section : unwrap(elf.getELFFile().sections())) VMX_ASSERT(section.sh_type != llvm::ELF::SHT_RELA);
  llvm::StringMap<uint64_t> addresses;
  for (const auto& symbol : elf.symbols()) addresses[unwrap(symbol.getName())] = unwrap(symbol.getAddress());
  std::vector<uint64_t> entries;
  for (const std::string& name : names) entries.push_back(addresses.at(name));
  return entries;
}

}  // namespace

LinkedImage linkImage(std::span<const std::vector<char>> objects, const std::vector<std::string>& names) {
  llvm::SmallString<128> created;
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("vmx", created)) {
    throw UserError(ErrorKind::Io, "cannot make a temporary folder: {}", error.message());
  }
  const std::filesystem::path folder = created.str().str();
  const auto cleanUp = llvm::make_scope_exit([&] {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  });

  const std::filesystem::path output = folder / "image";
  std::vector<std::string> arguments = {"ld.lld",      "-shared", "--no-undefined", "-Bsymbolic", "--no-rosegment",
                                        "--threads=1", "-o",      output.string()};
  for (size_t i = 0; i < objects.size(); ++i) {
    arguments.push_back((folder / fmt::format("{}.o", i)).string());
    writeFile(arguments.back(), std::array{std::as_bytes(std::span(objects[i]))});
  }
  checkRoom(output, objects);
  runLld(arguments);

  const Mapping linked = Mapping::ofFile(output);
  return {{linked.bytes().begin(), linked.bytes().end()}, findEntries(linked.bytes(), names)};
}

}  // namespace vmx::compiler
