#pragma once

#include <cstddef>
#include <cstdint>

// libFuzzer's interface. An exception other than a UserError leaves these functions, and so counts as a finding.
extern "C" {
int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t maxSize, unsigned seed);
[[gnu::weak]] size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t maxSize);
}
