#include "compiler/ir/ops.h"

namespace vmx::compiler {
namespace {

template <typename Field, typename Visit>
void visitDims(Field& field, const Visit& visit) {
  using Plain = std::remove_const_t<Field>;
  if constexpr (std::is_same_v<Plain, Dim>) {
    visit(field);
  } else if constexpr (std::is_same_v<Plain, std::vector<Dim>>) {
    for (auto& dim : field) visit(dim);
  } else if constexpr (std::is_same_v<Plain, Message>) {
    visitDims(field.values, visit);
  }
}

template <typename AnyAttributes, typename Visit>
void visitAllDims(AnyAttributes& attributes, const Visit& visit) {
  std::visit(
      [&](auto& primitive) { std::apply([&](auto&... field) { (visitDims(field, visit), ...); }, primitive.fields()); },
      attributes);
}

}  // namespace

std::string_view nameOf(const Attributes& attributes) {
  return std::visit([]<typename Primitive>(const Primitive&) { return Primitive::kName; }, attributes);
}

bool sameAttributes(const Attributes& a, const Attributes& b) {
  return a.index() == b.index() &&
         std::visit(
             [&]<typename Primitive>(const Primitive& x) { return x.fields() == std::get<Primitive>(b).fields(); }, a);
}

void forEachDim(Attributes& attributes, const std::function<void(Dim&)>& visit) { visitAllDims(attributes, visit); }

void forEachDim(const Attributes& attributes, const std::function<void(Dim)>& visit) {
  visitAllDims(attributes, visit);
}

std::span<const Dim> boundSymbols(const Attributes& attributes) {
  return std::visit(
      [](const auto& primitive) -> std::span<const Dim> {
        if constexpr (requires { primitive.binds; }) return primitive.binds;
        return {};
      },
      attributes);
}

}  // namespace vmx::compiler
