#include "tests/support/paths.h"

namespace vmx::paths {

const char* const kSourceFolder = VMX_SOURCE_DIR;
const char* const kExamplePlugin = VMX_EXAMPLE_PLUGIN;
const char* const kLibrary = VMX_LIBRARY;

}  // namespace vmx::paths
