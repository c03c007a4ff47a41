#include "compiler/kernel/spec.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "compiler/ir/ops.h"

namespace vmx::compiler {
namespace {

template <typename Visit>
void forEachField(const KernelSpec& spec, const Visit& visit) {
  std::visit(
      [&]<typename Family>(const Family& family) {
        if constexpr (std::same_as<Family, PipelineSpec>) {
          for (const PipelineSpec::Part& part : family.parts) forEachField(specOf(part), visit);
        } else {
          std::apply([&](const auto&... field) { (visit(field), ...); }, family.fields());
        }
      },
      spec);
}

}  // namespace

KernelSpec specOf(const PipelineSpec::Part& part) {
  return std::visit([](const auto& family) { return KernelSpec(family); }, part.spec);
}

bool PipelineSpec::Part::operator==(const Part& other) const {
  return buffers == other.buffers && sameSpec(specOf(*this), specOf(other));
}

std::string_view familyOf(const KernelSpec& spec) {
  return std::visit([]<typename Family>(const Family&) { return Family::kName; }, spec);
}

bool sameSpec(const KernelSpec& a, const KernelSpec& b) {
  return a.index() == b.index() &&
         std::visit([&]<typename Family>(const Family& x) { return x.fields() == std::get<Family>(b).fields(); }, a);
}

std::vector<Dim> symbolsOf(const KernelSpec& spec) {
  std::vector<Dim> symbols;
  auto ofDims = [&](const std::vector<Dim>& dims) {
    for (const Dim dim : dims) collectSymbols(dim, symbols);
  };
  auto ofExpr = [&](Expr root) {
    if (root != nullptr) forEachNode(root, [&](Expr node) { ofDims(node->dims); });
  };
  auto ofStore = [&](const Store& store) {
    collectSymbols(store.offset, symbols);
    ofExpr(store.value);
  };
  forEachField(spec, Overloaded{ofDims, ofExpr, ofStore, [&](Dim dim) { collectSymbols(dim, symbols); },
                                [&](const std::vector<Store>& stores) { std::ranges::for_each(stores, ofStore); },
                                [](const auto&) {}});
  return symbols;
}

std::vector<int> buffersReadInPlace(const KernelSpec& spec) {
  auto inEpilogue = [](const Store& store, std::set<int> others) {
    std::vector<int> buffers;
    forEachNode(store.value, [&](Expr node) {
      if (node->kind != ExprKind::Load) return;
      buffers.push_back(node->slot);
      if (!node->operands.empty() || node->dims[0] != store.offset || node->dtype != store.value->dtype)
        others.insert(node->slot);
    });
    std::erase_if(buffers, [&](int buffer) { return others.contains(buffer); });
    return buffers;
  };
  if (const auto* conv = std::get_if<ConvSpec>(&spec))
    return inEpilogue(conv->store, {conv->imageBuffer, conv->weightsBuffer});
  const auto* matmul = std::get_if<MatMulSpec>(&spec);
  if (matmul == nullptr || matmul->right != nullptr || matmul->panels.block != 0 || !matmul->cell.stores.empty())
    return {};
  return inEpilogue(matmul->store, {matmul->leftBuffer, matmul->packedBuffer});
}

std::string toString(const KernelSpec& spec) {
  std::string text;
  if (const auto* pipeline = std::get_if<PipelineSpec>(&spec)) {
    for (const PipelineSpec::Part& part : pipeline->parts) {
      text += fmt::format(" {}\n{}", familyOf(specOf(part)), toString(specOf(part)));
    }
    return text;
  }
  auto ofStore = [](const Store& store) {
    return fmt::format(" b{}[{}] =\n{}", store.buffer, store.offset, toString(store.value));
  };
  const Overloaded describe = {[](const Shape& shape) { return fmt::format(" {}\n", toString(shape)); },
                               [](Expr root) { return root != nullptr ? "\n" + toString(root) : " none\n"; },
                               [](DType dtype) { return fmt::format(" {}\n", nameOf(dtype)); },
                               [](ScalarOp op) { return fmt::format(" {}\n", infoOf(op).name); },
                               ofStore,
                               [&](const std::vector<Store>& stores) {
                                 std::string all = stores.empty() ? " none\n" : "";
                                 for (const Store& store : stores) all += ofStore(store);
                                 return all;
                               },
                               [](const auto& field) { return fmt::format(" {}\n", field); }};
  std::istringstream names(
      std::string(std::visit([]<typename Family>(const Family&) { return Family::kFieldNames; }, spec)));
  forEachField(spec, [&](const auto& field) {
    std::string name;
    std::getline(names >> std::ws, name, ',');
    text += fmt::format("  {}:{}", name, describe(field));
  });
  return text;
}

}  // namespace vmx::compiler
