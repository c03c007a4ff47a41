// A pattern is matched backwards from the node that makes its last output, and then from any node that is still
// unmatched, until each of its nodes has a partner. Add, Mul and their kin match with their operands in either order.

#include "compiler/onnx/model/user_composites.h"

#include <onnx/defs/parser.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <set>

#include "compiler/onnx/model/schemas.h"
#include "compiler/onnx/model/text.h"
#include "format/error.h"
#include "format/layout.h"

namespace vmx::compiler {
namespace {

using onnx::AttributeProto;
using onnx::FunctionProto;
using onnx::NodeProto;

constexpr std::string_view kOverloadPrefix = "vmx.composite.";

std::string domainOf(const NodeProto& node) { return canonicalDomain(node.domain()); }

const AttributeProto* attributeOf(const NodeProto& node, const std::string& name) {
  const auto found = std::ranges::find(node.attribute(), name, &AttributeProto::name);
  return found != node.attribute().end() ? &*found : nullptr;
}

std::string valueOf(AttributeProto attribute) {
  attribute.clear_name();
  attribute.clear_doc_string();
  return attribute.SerializeAsString();
}

std::vector<FunctionProto> readPatterns(const std::filesystem::path& path) {
  const Mapping file = Mapping::ofFile(path);
  const std::string text(withoutByteOrderMark(asText(file.bytes())));
  auto invalid = [&](std::string_view complaint) {
    return UserError(ErrorKind::InvalidArgument, "the patterns in '{}' are not valid: {}", path.string(), complaint);
  };

  std::vector<FunctionProto> patterns;
  for (onnx::OnnxParser parser(text); !parser.EndOfInput();) {
    FunctionProto& pattern = patterns.emplace_back();
    if (const auto complaint = complaintOf([&] { return parser.Parse(pattern); })) throw invalid(*complaint);
    std::set<std::string> unused(pattern.input().begin(), pattern.input().end());
    std::set<std::string> defined = unused;
    std::set<std::string> unmade(pattern.output().begin(), pattern.output().end());
    for (const NodeProto& node : pattern.node()) {
      for (const std::string& name : node.input()) {
        if (!name.empty() && !defined.contains(name)) throw invalid(fmt::format("nothing defines '{}'", name));
        unused.erase(name);
      }
      for (const std::string& name : node.output()) {
        defined.insert(name);
        unmade.erase(name);
      }
    }
    if (pattern.domain().empty()) throw invalid(fmt::format("{} needs a domain of its own", pattern.name()));
    if (!unused.empty()) throw invalid(fmt::format("no node uses the input '{}'", *unused.begin()));
    if (!unmade.empty() || pattern.output().empty()) throw invalid("every output must be made by a node");
  }
  if (patterns.empty()) throw invalid("there is no function in it");
  return patterns;
}

/// The names that a node reads, those in its subgraphs included.
void forEachRead(const NodeProto& node, const std::function<void(const std::string&)>& visit) {
  std::ranges::for_each(node.input(), visit);
  for (const AttributeProto& attribute : node.attribute()) {
    for (const NodeProto& inner : attribute.g().node()) forEachRead(inner, visit);
    for (const onnx::ValueInfoProto& output : attribute.g().output()) visit(output.name());
  }
}

struct Match {
  std::vector<int> nodes;  // for each of the pattern's nodes its partner's position, or -1
  std::map<std::string, std::string> values;
  std::map<std::string, const AttributeProto*> attributes;  // null where the model leaves one out
};

/// Finds and replaces the matches of one pattern in one graph.
class Merger {
 public:
  Merger(onnx::ModelProto& model, onnx::GraphProto& graph, const FunctionProto& pattern)
      : model_(model), graph_(graph), pattern_(pattern) {}

  void run() {
    index();
    for (int root = 0; root < graph_.node_size(); ++root) {
      const Match empty = {.nodes = std::vector<int>(pattern_.node_size(), -1)};
      if (const auto match = pair(pattern_.node_size() - 1, root, empty)) {
        root = replace(*match);
        index();
      }
    }
  }

 private:
  void index() {
    producers_.clear();
    readers_.clear();
    for (int i = 0; i < graph_.node_size(); ++i) {
      for (const std::string& name : graph_.node(i).output()) producers_[name] = i;
      forEachRead(graph_.node(i), [&](const std::string& name) { readers_[name].push_back(i); });
    }
    for (const onnx::ValueInfoProto& output : graph_.output()) readers_[output.name()].push_back(-1);
    producers_.erase("");
  }

  /// Makes two nodes partners and goes on with the rest of the pattern.
  std::optional<Match> pair(int wanted, int position, Match match) const {
    const NodeProto& want = pattern_.node(wanted);
    const NodeProto& node = graph_.node(position);
    if (want.op_type() != node.op_type() || domainOf(want) != domainOf(node) || holds(match, position) ||
        !bindAttributes(want, node, match) || !bindNames(want.output(), node.output(), match)) {
      return std::nullopt;
    }
    match.nodes[wanted] = position;
    static const std::set<std::string> kCommutative = {"Add", "And", "Equal", "Max", "Min", "Mul", "Or", "Sum", "Xor"};
    const bool commutes = node.input_size() == 2 && domainOf(node).empty() && kCommutative.contains(node.op_type());
    auto inputs = node.input();
    for (int order = 0; order < (commutes ? 2 : 1); ++order) {
      if (order == 1) inputs.SwapElements(0, 1);
      if (Match trial = match; bindNames(want.input(), inputs, trial)) {
        if (auto whole = complete(trial)) return whole;
      }
    }
    return std::nullopt;
  }

  std::optional<Match> complete(const Match& match) const {
    int unpaired = -1;
    for (int wanted = 0; wanted < pattern_.node_size(); ++wanted) {
      if (match.nodes[wanted] >= 0) continue;
      unpaired = wanted;
      for (const std::string& output : pattern_.node(wanted).output()) {
        if (!match.values.contains(output)) continue;
        const auto producer = producers_.find(match.values.at(output));
        return producer != producers_.end() ? pair(wanted, producer->second, match) : std::nullopt;
      }
    }
    if (unpaired < 0) return isClosed(match) ? std::optional(match) : std::nullopt;
    for (int position = 0; position < graph_.node_size(); ++position) {
      if (graph_.node(position).op_type() != pattern_.node(unpaired).op_type()) continue;
      if (auto whole = pair(unpaired, position, match)) return whole;
    }
    return std::nullopt;
  }

  static bool holds(const Match& match, int position) {
    return position >= 0 && std::ranges::find(match.nodes, position) != match.nodes.end();
  }

  template <typename Names>
  static bool bindNames(const Names& wanted, const Names& found, Match& match) {
    for (int i = 0; i < std::max(wanted.size(), found.size()); ++i) {
      const std::string want = i < wanted.size() ? wanted[i] : "";
      const std::string name = i < found.size() ? found[i] : "";
      if (want.empty() != name.empty()) return false;
      if (!want.empty() && match.values.emplace(want, name).first->second != name) return false;
    }
    return true;
  }

  /// The attribute as the node has it or as its schema fills it in; null if neither does.
  const AttributeProto* effective(const NodeProto& node, const std::string& name) const {
    if (const AttributeProto* given = attributeOf(node, name)) return given;
    for (const onnx::OperatorSetIdProto& opset : model_.opset_import()) {
      if (canonicalDomain(opset.domain()) != domainOf(node)) continue;
      const auto* schema =
          onnx::OpSchemaRegistry::Schema(node.op_type(), static_cast<int>(opset.version()), domainOf(node));
      if (schema == nullptr || !schema->attributes().contains(name)) break;
      const AttributeProto& standard = schema->attributes().at(name).default_value;
      return standard.has_type() ? &standard : nullptr;
    }
    return nullptr;
  }

  /// An attribute that the pattern states must be equal, one that it refers to is captured, and any other is free.
  bool bindAttributes(const NodeProto& want, const NodeProto& node, Match& match) const {
    auto same = [](const AttributeProto* a, const AttributeProto* b) {
      return a == b || (a != nullptr && b != nullptr && valueOf(*a) == valueOf(*b));
    };
    return std::ranges::all_of(want.attribute(), [&](const AttributeProto& attribute) {
      const AttributeProto* found = effective(node, attribute.name());
      if (attribute.ref_attr_name().empty()) return same(&attribute, found);
      return same(match.attributes.emplace(attribute.ref_attr_name(), found).first->second, found);
    });
  }

  /// The nodes outside the match that depend on it and come before its last node.
  std::set<int> dependentsWithin(const Match& match) const {
    std::set<int> dependents;
    for (int i = std::ranges::min(match.nodes); i < std::ranges::max(match.nodes); ++i) {
      if (!holds(match, i) && !dependents.contains(i)) continue;
      for (const std::string& name : graph_.node(i).output()) {
        if (name.empty() || !readers_.contains(name)) continue;
        for (const int reader : readers_.at(name)) {
          if (reader >= 0 && reader < std::ranges::max(match.nodes) && !holds(match, reader)) dependents.insert(reader);
        }
      }
    }
    return dependents;
  }

  /// No inner value is used outside, and no input depends on the match, which would make a cycle.
  bool isClosed(const Match& match) const {
    const std::set<int> dependents = dependentsWithin(match);
    return std::ranges::all_of(match.values, [&](const auto& binding) {
      const auto& [wanted, name] = binding;
      const int producer = producers_.contains(name) ? producers_.at(name) : -1;
      if (std::ranges::count(pattern_.input(), wanted) != 0)
        return !holds(match, producer) && !dependents.contains(producer);
      return std::ranges::count(pattern_.output(), wanted) != 0 || !readers_.contains(name) ||
             std::ranges::all_of(readers_.at(name), [&](int reader) { return holds(match, reader); });
    });
  }

  NodeProto callFor(const Match& match) {
    FunctionProto& function = *model_.add_functions();
    function.set_domain(pattern_.domain());
    function.set_name(pattern_.name());
    function.set_overload(fmt::format("{}{}", kOverloadPrefix, model_.functions_size()));
    NodeProto call;
    call.set_domain(function.domain());
    call.set_op_type(function.name());
    call.set_overload(function.overload());
    call.set_name(graph_.node(match.nodes.back()).name());
    for (const std::string& input : pattern_.input()) call.add_input(match.values.at(input));
    for (const std::string& output : pattern_.output()) call.add_output(match.values.at(output));
    *function.mutable_input() = call.input();
    *function.mutable_output() = call.output();

    std::map<std::string, const AttributeProto*> attributes = match.attributes;
    for (int wanted = 0; wanted < pattern_.node_size(); ++wanted) {
      const NodeProto& node = graph_.node(match.nodes[wanted]);
      *function.add_node() = node;
      // An operator of the application's must not miss what the pattern left free.
      for (const AttributeProto& attribute : node.attribute()) {
        if (attributeOf(pattern_.node(wanted), attribute.name()) != nullptr) continue;
        attributes[fmt::format("{}.{}", pattern_.node(wanted).output(0), attribute.name())] = &attribute;
      }
    }
    for (const auto& [name, value] : attributes) {
      if (value != nullptr) (*call.add_attribute() = *value).set_name(name);
    }
    return call;
  }

  /// Returns the position of the new node, which goes after all that it needs and before all that needs it.
  int replace(const Match& match) {
    const std::set<int> dependents = dependentsWithin(match);
    NodeProto call = callFor(match);
    google::protobuf::RepeatedPtrField<NodeProto> nodes;
    int position = 0;
    for (int i = 0; i < graph_.node_size(); ++i) {
      if (i == std::ranges::max(match.nodes)) {
        position = nodes.size();
        nodes.Add()->Swap(&call);
        for (const int dependent : dependents) nodes.Add()->Swap(graph_.mutable_node(dependent));
      } else if (!holds(match, i) && !dependents.contains(i)) {
        nodes.Add()->Swap(graph_.mutable_node(i));
      }
    }
    graph_.mutable_node()->Swap(&nodes);
    return position;
  }

  onnx::ModelProto& model_;
  onnx::GraphProto& graph_;
  const FunctionProto& pattern_;
  std::unordered_map<std::string, int> producers_;
  std::unordered_map<std::string, std::vector<int>> readers_;  // -1 stands for the graph's outputs
};

void mergeIn(onnx::ModelProto& model, onnx::GraphProto& graph, const FunctionProto& pattern) {
  Merger(model, graph, pattern).run();
  for (NodeProto& node : *graph.mutable_node()) {
    for (AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) mergeIn(model, *attribute.mutable_g(), pattern);
    }
  }
}

}  // namespace

void mergeUserComposites(ModelFile& model, const std::vector<std::filesystem::path>& patternFiles) {
  for (const std::filesystem::path& path : patternFiles) {
    for (const FunctionProto& pattern : readPatterns(path)) {
      mergeIn(model.proto(), *model.proto().mutable_graph(), pattern);
    }
  }
}

bool isComposite(const FunctionProto& function) { return function.overload().starts_with(kOverloadPrefix); }

}  // namespace vmx::compiler
