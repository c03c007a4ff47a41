#include "compiler/onnx/model/runtime_schemas.h"

#include <onnx/defs/schema.h>

#include <map>
#include <variant>

namespace vmx::compiler {
namespace {

using Kind = onnx::AttributeProto::AttributeType;

struct Attribute {
  const char* name;
  /// Its default, or else its kind.
  std::variant<int, float, const char*, Kind> value;
};

struct Declaration {
  const char* name;
  /// A letter for each input: F for floats, I for integers and A for either; in lower case if it is optional.
  std::string_view inputs;
  int outputs;
  std::vector<Attribute> attributes;
  std::string_view domain = kMicrosoftDomain;
};

std::vector<Declaration> declarations() {
  constexpr Kind kInteger = onnx::AttributeProto::INT;
  constexpr float kSkipEpsilon = 1e-12F;
  constexpr float kMaskValue = -10000;
  const std::vector<Attribute> norm = {{"axis", -1}, {"epsilon", 1e-5F}, {"stash_type", 1}};
  return {
      {"Attention",
       "FFfiffi",
       2,
       {{"num_heads", kInteger},
        {"scale", 0.0F},
        {"mask_filter_value", kMaskValue},
        {"unidirectional", 0},
        {"qkv_hidden_sizes", onnx::AttributeProto::INTS},
        {"do_rotary", 0},
        {"rotary_embedding_dim", 0},
        {"past_present_share_buffer", 0}}},
      {"MultiHeadAttention",
       "Ffffifffii",
       4,
       {{"num_heads", kInteger}, {"scale", 0.0F}, {"mask_filter_value", kMaskValue}, {"unidirectional", 0}}},
      {"GroupQueryAttention",
       "FffffIIffiffaaaaa",
       4,
       {{"num_heads", kInteger},
        {"kv_num_heads", kInteger},
        {"scale", 0.0F},
        {"softcap", 0.0F},
        {"causal", 1},
        {"local_window_size", -1},
        {"do_rotary", 0},
        {"rotary_interleaved", 0},
        {"smooth_softmax", 0},
        {"qk_output", 0},
        {"qk_norm_epsilon", 0.0F},
        {"sliding_window_cache", 0},
        {"kv_cache_bit_width", 0},
        {"k_quant_type", "NONE"},
        {"v_quant_type", "NONE"}}},
      {"RotaryEmbedding",
       "FIFF",
       1,
       {{"num_heads", 0}, {"rotary_embedding_dim", 0}, {"interleaved", 0}, {"is_packed_batching", 0}, {"scale", 1.0F}}},
      {"EmbedLayerNormalization", "IiFFfFFii", 3, {{"epsilon", kSkipEpsilon}, {"mask_index_type", kInteger}}},
      {"SkipLayerNormalization", "FFFff", 4, {{"epsilon", kSkipEpsilon}}},
      {"SkipSimplifiedLayerNormalization", "FFFf", 4, {{"epsilon", kSkipEpsilon}}},
      {"LayerNormalization", "FFf", 3, norm, ""},
      {"SimplifiedLayerNormalization", "FF", 2, norm, ""},
      {"MatMulNBits",
       "FAFaif",
       1,
       {{"K", kInteger}, {"N", kInteger}, {"bits", 4}, {"block_size", kInteger}, {"accuracy_level", 0}}},
      {"Gelu", "F", 1, {}},
      {"BiasGelu", "FF", 1, {}},
      {"FastGelu", "Ff", 1, {}},
      {"QuickGelu", "F", 1, {{"alpha", 1.702F}}},
      {"FusedMatMul", "FF", 1, {{"alpha", 1.0F}, {"transA", 0}, {"transB", 0}, {"transBatchA", 0}, {"transBatchB", 0}}},
  };
}

void declare(onnx::OpSchema& schema, const Attribute& attribute) {
  using Proto = onnx::AttributeProto;
  std::visit(
      [&]<typename T>(T value) {
        if constexpr (std::same_as<T, Kind>) {
          schema.Attr(attribute.name, "", value, /*required=*/false);
        } else if constexpr (std::same_as<T, int>) {
          schema.Attr(attribute.name, "", Proto::INT, int64_t{value});
        } else if constexpr (std::same_as<T, float>) {
          schema.Attr(attribute.name, "", Proto::FLOAT, value);
        } else {
          schema.Attr(attribute.name, "", Proto::STRING, std::string(value));
        }
      },
      attribute.value);
}

onnx::OpSchema schemaOf(const Declaration& declaration) {
  using Schema = onnx::OpSchema;
  Schema schema(declaration.name, "", 0);
  schema.SetDomain(std::string(declaration.domain)).SinceVersion(1);
  schema.TypeConstraint("F", Schema::all_float_types_ir4(), "");
  schema.TypeConstraint("I", {"tensor(int32)", "tensor(int64)"}, "");
  schema.TypeConstraint("A", Schema::all_numeric_types_ir4(), "");
  for (int i = 0; i < std::ssize(declaration.inputs); ++i) {
    const char letter = declaration.inputs[i];
    const auto kind = static_cast<char>(std::toupper(letter));
    schema.Input(i, "input " + std::to_string(i), "", std::string(1, kind),
                 letter == kind ? Schema::Single : Schema::Optional, /*is_homogeneous=*/false);
  }
  for (int i = 0; i < declaration.outputs; ++i) {
    schema.Output(i, "output " + std::to_string(i), "", "A", i == 0 ? Schema::Single : Schema::Optional);
  }
  for (const Attribute& attribute : declaration.attributes) declare(schema, attribute);
  schema.Finalize();
  return schema;
}

}  // namespace

const onnx::OpSchema* findRuntimeSchema(const std::string& domain, const std::string& name) {
  static const auto kSchemas = [] {
    std::map<std::pair<std::string, std::string>, onnx::OpSchema> schemas;
    for (const Declaration& declaration : declarations()) {
      schemas.emplace(std::pair(declaration.domain, declaration.name), schemaOf(declaration));
    }
    return schemas;
  }();
  const auto found = kSchemas.find({domain, name});
  return found != kSchemas.end() ? &found->second : nullptr;
}

}  // namespace vmx::compiler
