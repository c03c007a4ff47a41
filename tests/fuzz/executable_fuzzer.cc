// The reader, the verifier, the disassembler and the loader of a .vmx. An input is the program alone. It gets a header
// and segments whose checksums fit, as those would otherwise stop every change.

#include <algorithm>
#include <cstring>
#include <vector>

#include "bindings/c/vmx.h"
#include "format/disassembler.h"
#include "format/error.h"
#include "format/reader.h"
#include "tests/fuzz/fuzzer.h"

namespace vmx {
namespace {

constexpr size_t kSegmentBytes = size_t{256} << 10;

void mendCodeChecksums(std::span<std::byte> program, Bytes segments) {
  const auto* images = fb::GetExecutable(program.data())->images();
  if (images == nullptr) return;
  for (const fb::Image* image : *images) {
    const fb::Segment& old = *image->segment();
    const fb::Segment mended(old.offset(), old.size(), checksumOf(segments.first(std::min(old.size(), kSegmentBytes))));
    std::memcpy(const_cast<fb::Segment*>(&old), &mended, sizeof mended);
  }
}

std::vector<std::byte> fileAround(Bytes given) {
  FileHeader header{.programSize = given.size(), .segmentsOffset = roundUp(sizeof header + given.size(), kPageBytes)};
  header.fileSize = header.segmentsOffset + kSegmentBytes;
  std::vector<std::byte> file(header.fileSize);
  const std::span<std::byte> program = std::span(file).subspan(sizeof header, given.size());
  std::ranges::copy(given, program.begin());
  mendCodeChecksums(program, Bytes(file).last(kSegmentBytes));
  header.programChecksum = checksumOf(program);
  header.headerChecksum = checksumOf(header);
  std::memcpy(file.data(), &header, sizeof header);
  return file;
}

void load(Bytes file) {
  vmx_program* program = nullptr;
  vmx_status* status = vmx_program_load_memory(file.data(), file.size(), nullptr, &program);
  VMX_ASSERT(vmx_status_code(status) != VMX_INTERNAL_ERROR);
  vmx_status_free(status);
  vmx_program_free(program);
}

}  // namespace
}  // namespace vmx

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const vmx::Bytes program = std::as_bytes(std::span(data, size));
  try {
    const vmx::fb::ExecutableT executable = vmx::readProgram(program);
    for (const auto& function : executable.functions) vmx::disassemble(executable, *function);
    const std::vector<std::byte> file = vmx::fileAround(program);
    vmx::load(file);
    vmx::ExecutableFile(file).verifyWeights();
  } catch (const vmx::UserError&) {
    return 0;
  }
  return 0;
}
