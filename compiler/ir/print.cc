#include "compiler/ir/print.h"

#include <fmt/ranges.h>

#include "compiler/ir/constants.h"

namespace vmx::compiler {
namespace {

template <typename Field>
std::string describe(const Field& field) {
  if constexpr (std::is_same_v<Field, ScalarOp>) {
    return std::string(infoOf(field).name);
  } else if constexpr (std::is_same_v<Field, DType>) {
    return field == DType::None ? "-" : std::string(nameOf(field));
  } else if constexpr (std::is_same_v<Field, Message>) {
    return fmt::format("\"{}\"", field.toString());
  } else if constexpr (std::is_same_v<Field, std::vector<Dim>>) {
    return toString(field);
  } else if constexpr (fmt::is_formattable<Field>::value) {
    return fmt::format("{}", field);
  } else {
    return "...";
  }
}

std::string describeAttributes(const Op& op) {
  if (op.is<op::Constant>()) {
    if (const auto elements = elementsOf(op.result())) return " " + toString(*elements);
    const auto value = uniformValueOf(op.result());
    return value ? fmt::format(" {:.7}", *value) : "";
  }
  std::string text;
  std::visit(
      [&](const auto& primitive) {
        std::apply([&](const auto&... field) { ((text += " " + describe(field)), ...); }, primitive.fields());
      },
      op.attributes);
  return text;
}

class Printer {
 public:
  std::string text;

  void print(const Region& region, const std::string& indent) {
    for (const auto& op : region.ops) print(*op, indent);
    if (!region.results.empty() || !region.sizes.empty()) {
      text += fmt::format("{}yield ({}) {}\n", indent, names(region.results), toString(region.sizes));
    }
  }

 private:
  void print(const Op& op, const std::string& indent) {
    text += indent;
    if (!op.types.empty()) text += names(op.results()) + " = ";
    text += std::string(nameOf(op.attributes)) + describeAttributes(op);
    if (!op.operands.empty()) text += " (" + names(op.operands) + ")";
    for (const Value result : op.results()) text += (result.number() == 0 ? " : " : ", ") + toString(result.type());
    text += "\n";
    for (const Region& region : op.regions) {
      text += indent + "{\n";
      print(region, indent + "  ");
      text += indent + "}\n";
    }
  }

  std::string names(const std::vector<Value>& values) {
    std::vector<std::string> all;
    all.reserve(values.size());
    for (const Value value : values) {
      all.push_back(fmt::format("%{}", numbers_.emplace(value, numbers_.size()).first->second));
    }
    return fmt::format("{}", fmt::join(all, ", "));
  }

  std::unordered_map<Value, size_t> numbers_;
};

}  // namespace

std::string toString(const Type& type) { return std::string(nameOf(type.dtype)) + toString(type.shape); }

std::string toString(const Graph& graph) {
  Printer printer;
  for (const Fact& fact : graph.scope().facts()) printer.text += fmt::format("assume {}\n", fact.condition);
  printer.print(graph.body(), "");
  return printer.text;
}

}  // namespace vmx::compiler
