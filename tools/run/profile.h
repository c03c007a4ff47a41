#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "bindings/c/vmx.hpp"
#include "tools/json.h"

namespace vmx::tools {

/// One site's share of a mean run.
struct ProfileRow {
  std::string kernel;
  std::vector<std::string> nodes;
  std::vector<std::string> composites;
  double calls = 0;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
  std::vector<vmx_profile_span> spans;  // in the last run
};

/// In the program's order.
using Profile = std::vector<ProfileRow>;

/// `repeat` makes the runs, and gives their number.
Profile profileRuns(Context& context, const std::function<size_t()>& repeat);

/// A table by site, and then one by kernel.
void printProfile(const Profile& profile);
/// Adds the same to `json`.
void describeProfile(const Profile& profile, Json& json);

/// Writes the last run in the Trace Event Format, which Perfetto opens.
void writeTrace(const Profile& profile, const std::filesystem::path& path);

}  // namespace vmx::tools
