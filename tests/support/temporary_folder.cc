#include "tests/support/temporary_folder.h"

#include <cstdlib>

#include "format/error.h"

namespace vmx::test {

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "vmx-test-XXXXXX";
  VMX_ASSERT(mkdtemp(name.data()) != nullptr);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  remove_all(path_, ignored);
}

}  // namespace vmx::test
