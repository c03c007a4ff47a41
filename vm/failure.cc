#include "vm/failure.h"

#include <string>
#include <vector>

#include "format/error.h"

namespace vmx {

void failWithMessage(const Machine& machine, uint32_t message, std::span<const int64_t> values) {
  const std::vector<std::string>& parts = machine.program->executable().messages[message]->parts;
  std::string text = parts.front();
  for (size_t i = 1; i < parts.size(); ++i) text += std::to_string(values[i - 1]) + parts[i];
  throw UserError(ErrorKind::InvalidArgument, "{}", text);
}

void failCheck(const Machine& machine, uint32_t message, std::span<const uint32_t> registers) {
  std::vector<int64_t> values;
  values.reserve(registers.size());
  for (const uint32_t index : registers) values.push_back(machine.integers[index]);
  failWithMessage(machine, message, values);
}

void failLaunch(const Machine& machine, uint32_t site, const Fault& fault) {
  const std::vector<uint32_t>& faults = machine.program->executable().sites[site]->faults;
  VMX_ASSERT(fault.number > 0 && static_cast<size_t>(fault.number) <= faults.size());
  failWithMessage(machine, faults[fault.number - 1], fault.values);
}

void failOverflow(int64_t a, char operation, int64_t b) {
  throw UserError(ErrorKind::InvalidArgument, "the inputs lead to a size that overflows 64 bits: {} {} {}", a,
                  operation, b);
}

}  // namespace vmx
