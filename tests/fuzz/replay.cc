// Stands in for libFuzzer's main: runs each named file once.

#include "format/mapping.h"
#include "tests/fuzz/fuzzer.h"

int main(int argc, char** argv) {
  for (const char* path : std::span(argv + 1, argc - 1)) {
    const vmx::Mapping file = vmx::Mapping::ofFile(path);
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(file.data()), file.size());
  }
}
