#pragma once

// Only paths.cc is told where the checkout lies, so that ccache can share all other objects between checkouts.
namespace vmx::paths {

extern const char* const kSourceFolder;
extern const char* const kExamplePlugin;
extern const char* const kLibrary;

}  // namespace vmx::paths
