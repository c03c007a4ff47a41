#include "tools/run/feed_back.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "tools/command.h"
#include "tools/run/generator.h"
#include "tools/run/inputs.h"
#include "tools/run/timing.h"

namespace vmx::tools {
namespace {

/// `to` with its stars filled in, if `name` matches `from`. Both have equally many.
std::optional<std::string> renamed(std::string_view name, std::string_view from, std::string_view to) {
  const size_t star = from.find('*');
  if (star == std::string_view::npos) return name == from ? std::optional(std::string(to)) : std::nullopt;
  if (!name.starts_with(from.substr(0, star))) return std::nullopt;
  const size_t slot = to.find('*');
  for (size_t end = star; end <= name.size(); ++end) {
    if (const auto rest = renamed(name.substr(end), from.substr(star + 1), to.substr(slot + 1))) {
      return fmt::format("{}{}{}", to.substr(0, slot), name.substr(star, end - star), *rest);
    }
  }
  return std::nullopt;
}

}  // namespace

FeedBack::FeedBack(Context& context, const std::vector<std::string>& rules, std::vector<Array> inputs,
                   std::vector<size_t> generated)
    : context_(context), inputs_(std::move(inputs)), generated_(std::move(generated)) {
  for (const std::string& rule : rules) addRule(rule);
}

void FeedBack::addRule(const std::string& rule) {
  constexpr ptrdiff_t kMostStars = 4;
  const size_t sign = rule.find('=');
  const std::string from = rule.substr(0, sign);
  const std::string to = rule.substr(sign + 1);
  const ptrdiff_t stars = std::ranges::count(from, '*');
  if (sign == std::string::npos || stars != std::ranges::count(to, '*') || stars > kMostStars) {
    throw UsageError("--feed-back is '{}', but must be OUTPUT=INPUT with up to {} stars, as many on each side", rule,
                     kMostStars);
  }
  const vmx_function_info& function = context_.function();
  const std::span inputs(function.inputs, function.input_count);
  const size_t known = links_.size();
  for (size_t output = 0; output < function.output_count; ++output) {
    const std::optional<std::string> name = renamed(function.outputs[output]->name, from, to);
    if (!name) continue;
    const size_t input = std::ranges::find(inputs, *name, &vmx_tensor_info::name) - inputs.begin();
    if (input == inputs.size()) {
      throw UsageError("--feed-back '{}' leads to '{}', which is no input of the model", rule, *name);
    }
    links_.emplace_back(output, input);
    std::erase(generated_, input);
  }
  if (links_.size() == known) throw UsageError("--feed-back '{}' matches no output of the model", rule);
}

std::vector<View> FeedBack::views() const {
  std::vector<View> views = viewsOf(inputs_);
  if (outputs_.empty()) return views;
  for (const auto& [output, input] : links_) views[input] = outputs_[output];
  return views;
}

double FeedBack::step() {
  if (!outputs_.empty()) followGrowth();
  const std::vector<View> inputs = views();
  const Stopwatch stopwatch;
  outputs_ = context_.run(inputs);
  return stopwatch.seconds();
}

void FeedBack::followGrowth() {
  std::map<std::string, int64_t> changes;
  int64_t length = 0;
  int64_t growth = 0;
  for (const auto& [output, input] : links_) {
    const std::vector<int64_t> shape = outputs_[output].shape();
    Array& old = inputs_[input];
    if (shape.size() != old.shape.size()) return;  // the run says so
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == old.shape[axis]) continue;
      length = shape[axis];
      growth = changes[context_.function().inputs[input]->dims[axis].name] = length - old.shape[axis];
    }
    old = {old.dtype, shape};
  }
  for (const auto& [dim, change] : changes) resize(dim, change);
  follower_.empty() ? findFollower(length, growth) : resize(follower_, growth);
}

/// It was as long as the cache is now, and the model lets it grow. Whether it must cannot be told
/// beforehand: a mask that is too short may show only as an index out of range in a kernel.
void FeedBack::findFollower(int64_t length, int64_t growth) {
  if (growth == 0) return;
  std::set<std::string> candidates;
  for (const size_t i : generated_) {
    for (size_t axis = 0; axis < inputs_[i].shape.size(); ++axis) {
      if (inputs_[i].shape[axis] == length) candidates.insert(context_.function().inputs[i]->dims[axis].name);
    }
  }
  for (const std::string& dim : candidates) {
    resize(dim, growth);
    if (!isRefused(context_, views())) {
      follower_ = dim;
      return;
    }
    resize(dim, -growth);
  }
}

void FeedBack::resize(const std::string& dim, int64_t change) {
  for (const size_t i : generated_) {
    const vmx_tensor_info& input = *context_.function().inputs[i];
    for (size_t axis = 0; axis < input.rank; ++axis) {
      if (dim.empty() || dim != input.dims[axis].name) continue;
      inputs_[i].shape[axis] += change;
      generateElements(input, i, inputs_[i]);
    }
  }
}

}  // namespace vmx::tools
