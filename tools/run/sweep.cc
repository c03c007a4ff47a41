#include "tools/run/sweep.h"

#include <algorithm>

#include "tools/run/generator.h"
#include "tools/run/inputs.h"

namespace vmx::tools {
namespace {

constexpr double kSecondsForEachSize = 0.25;

std::vector<int64_t> sizesIn(SizeRange range) {
  std::vector<int64_t> sizes;
  for (int64_t size = range.min; size < range.max;) {
    sizes.push_back(size);
    const int64_t next = size + std::min(std::max<int64_t>(size, 1), range.max - size);
    if (const int64_t odd = (size + (next - size) / 2) | 1; size < odd && odd < next) sizes.push_back(odd);
    size = next;
  }
  sizes.push_back(range.max);
  return sizes;
}

void measure(Context& context, const std::map<std::string, SizeRange>& dims, std::vector<Array> inputs, SweepRow& row) {
  for (const size_t i : shapeMissingInputs(context, dims, inputs)) {
    generateElements(*context.function().inputs[i], i, inputs[i]);
  }
  const std::vector<View> views = viewsOf(inputs);
  row.firstSeconds = timeOneRun(context, views);
  row.warm = timeRuns(context, views, kSecondsForEachSize);
  row.memoryBytes = context.memory();
}

}  // namespace

bool hasRange(const std::map<std::string, SizeRange>& dims) {
  return std::ranges::any_of(dims, [](const auto& dim) { return dim.second.min != dim.second.max; });
}

std::vector<SweepRow> sweep(Context& context, const std::map<std::string, SizeRange>& dims,
                            const std::vector<Array>& given) {
  std::map<std::string, std::vector<int64_t>> ranges;
  size_t steps = 0;
  for (const auto& [name, range] : dims) {
    if (range.min != range.max) steps = std::max(steps, (ranges[name] = sizesIn(range)).size());
  }
  std::vector<SweepRow> rows(steps);
  for (size_t step = 0, refused = 0; step < steps; ++step) {
    std::map<std::string, SizeRange> point = dims;
    for (const auto& [name, sizes] : ranges) {
      const int64_t size = rows[step].sizes[name] = sizes[std::min(step, sizes.size() - 1)];
      point[name] = {size, size};
    }
    try {
      measure(context, point, given, rows[step]);
    } catch (const Error& error) {
      if (error.code() != VMX_INVALID_ARGUMENT || ++refused == steps) throw;
      rows[step].refusal = error.what();
    }
  }
  return rows;
}

}  // namespace vmx::tools
