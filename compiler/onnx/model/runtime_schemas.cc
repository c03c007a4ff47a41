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
  /// A letter for each input: F for floats, I for indices and A for any type; in lower case if it is optional. V is
  /// any number of inputs of any type.
  std::string_view inputs;
  int outputs;
  std::vector<Attribute> attributes;
  std::string_view domain = kMicrosoftDomain;
  int requiredOutputs = 1;
};

using AttributeList = std::vector<Attribute>;

constexpr Kind kInteger = onnx::AttributeProto::INT;
constexpr Kind kIntegers = onnx::AttributeProto::INTS;
constexpr Kind kReal = onnx::AttributeProto::FLOAT;
constexpr Kind kReals = onnx::AttributeProto::FLOATS;
constexpr float kSkipEpsilon = 1e-12F;
constexpr float kMaskValue = -10000;

AttributeList operator+(AttributeList some, const AttributeList& more) {
  some.insert(some.end(), more.begin(), more.end());
  return some;
}

AttributeList ofWindow() {
  return {{"auto_pad", "NOTSET"}, {"kernel_shape", kIntegers}, {"pads", kIntegers}, {"strides", kIntegers}};
}
AttributeList ofConv() { return ofWindow() + AttributeList{{"dilations", kIntegers}, {"group", 1}}; }
AttributeList ofGemm() { return {{"alpha", 1.0F}, {"transA", 0}, {"transB", 0}}; }

AttributeList ofAttention() {
  return {{"num_heads", kInteger}, {"scale", 0.0F},  {"mask_filter_value", kMaskValue},
          {"unidirectional", 0},   {"do_rotary", 0}, {"past_present_share_buffer", 0}};
}

AttributeList ofExperts() {
  return {{"k", 1},
          {"activation_type", "relu"},
          {"activation_alpha", 1.0F},
          {"activation_beta", 0.0F},
          {"normalize_routing_weights", 0},
          {"use_sparse_mixer", 0},
          {"swiglu_fusion", 0},
          {"swiglu_limit", kReal},
          {"swiglu_limit_after_activation", 0}};
}

/// What the quantisers write.
std::vector<Declaration> quantizedDeclarations() {
  constexpr std::string_view kUnary = "AFaFa";
  constexpr std::string_view kBinary = "AFaAFaFa";
  return {
      {"QuantizeLinear", "FFa", 1, {{"axis", 1}}},
      {"DequantizeLinear", "AFa", 1, {{"axis", 1}}},
      {"QLinearAdd", kBinary, 1, {}},
      {"QLinearMul", kBinary, 1, {}},
      {"QLinearSigmoid", kUnary, 1, {}},
      {"QLinearLeakyRelu", kUnary, 1, {{"alpha", 0.01F}}},
      {"QLinearSoftmax", kUnary, 1, {{"axis", -1}, {"opset", kInteger}}},
      {"QLinearReduceMean", kUnary, 1, {{"axes", kIntegers}, {"keepdims", 1}}},
      {"QLinearGlobalAveragePool", kUnary, 1, {{"channels_last", 0}}},
      {"QLinearAveragePool", kUnary, 1,
       ofWindow() + AttributeList{{"ceil_mode", 0}, {"count_include_pad", 0}, {"channels_last", 0}}},
      {"QLinearConcat", "FAV", 1, {{"axis", kInteger}}},
      {"QLinearWhere", "AAFAAFAFA", 1, {}},
      {"QLinearConv", "AFAAFAFAi", 1, ofConv() + AttributeList{{"channels_last", 0}}},
      {"NhwcMaxPool", "A", 1, ofWindow() + AttributeList{{"dilations", kIntegers}, {"ceil_mode", 0}}},
      {"QGemm", "AFAAFAifa", 1, ofGemm()},
      {"MatMulInteger16", "AA", 1, {}},
      {"MatMulIntegerToFloat", "AAFFaaf", 1, {}},
      {"DynamicQuantizeMatMul", "FAFaf", 1, {}},
      {"DynamicQuantizeLSTM",
       "FAAfifffFAFA",
       3,
       {{"direction", "forward"},
        {"hidden_size", kInteger},
        {"activations", onnx::AttributeProto::STRINGS},
        {"activation_alpha", kReals},
        {"activation_beta", kReals},
        {"clip", kReal},
        {"input_forget", 0}},
       kMicrosoftDomain,
       0},
      {"QAttention", "AAFFFiaaf", 2, ofAttention()},
      {"QEmbedLayerNormalization", "IiAAaAAiFFfFFAAaAA", 2, {{"epsilon", kSkipEpsilon}}},
      {"MatMulNBits",
       "FAFaif",
       1,
       {{"K", kInteger},
        {"N", kInteger},
        {"bits", 4},
        {"block_size", kInteger},
        {"accuracy_level", 0},
        {"weight_prepacked", 0}}},
      {"MatMulBnb4",
       "FAF",
       1,
       {{"K", kInteger},
        {"N", kInteger},
        {"block_size", kInteger},
        {"quant_type", kInteger},
        {"transB", 1},
        {"training_mode", 0}}},
      {"GatherBlockQuantized", "AIFa", 1, {{"bits", 4}, {"block_size", 128}, {"gather_axis", 0}, {"quantize_axis", 1}}},
      {"QMoE", "FFAffAffaffaaafaaaaaa", 1,
       ofExperts() + AttributeList{{"expert_weight_bits", 4},
                                   {"fc1_expert_weight_bits", kInteger},
                                   {"fc2_expert_weight_bits", kInteger},
                                   {"fc3_expert_weight_bits", kInteger},
                                   {"block_size", 0},
                                   {"accuracy_level", 0},
                                   {"quant_type", "int"},
                                   {"weights_prepacked", -1}}},
  };
}

/// What ONNX once had on trial, and old models still hold.
std::vector<Declaration> experimentalDeclarations() {
  const AttributeList twoFactors = {{"alpha", kReal}, {"beta", kReal}};
  return {
      {"Affine", "F", 1, {{"alpha", 1.0F}, {"beta", 0.0F}}, ""},
      {"Crop", "F", 1, {{"border", kIntegers}, {"scale", kIntegers}}, ""},
      {"DynamicSlice", "AIIi", 1, {}, ""},
      {"ImageScaler", "F", 1, {{"scale", 1.0F}, {"bias", kReals}}, ""},
      {"MeanVarianceNormalization", "F", 1, {{"across_channels", 0}, {"normalize_variance", 1}}, ""},
      {"ParametricSoftplus", "F", 1, twoFactors, ""},
      {"Scale", "F", 1, {{"scale", 1.0F}}, ""},
      {"ScaledTanh", "F", 1, twoFactors, ""},
      {"ThresholdedRelu", "F", 1, {{"alpha", 1.0F}}, ""},
  };
}

/// What converters write where their opset of ONNX lacks the operator.
std::vector<Declaration> exportedDeclarations() {
  return {
      {"CDist", "FF", 1, {{"metric", "sqeuclidean"}}},
      {"ExpandDims", "AI", 1, {}},
      {"GatherND", "AI", 1, {{"batch_dims", 0}}},
      {"GridSample", "FF", 1, {{"mode", "bilinear"}, {"padding_mode", "zeros"}, {"align_corners", 0}}},
      {"Range", "AAa", 1, {}},
      {"Trilu", "Ai", 1, {{"upper", 1}}},
  };
}

/// What the optimisers write.
std::vector<Declaration> fusedDeclarations() {
  const std::vector<Attribute> norm = {{"axis", -1}, {"epsilon", 1e-5F}, {"stash_type", 1}};
  return {
      {"Attention", "FFfiffi", 2,
       ofAttention() + AttributeList{{"qkv_hidden_sizes", kIntegers}, {"rotary_embedding_dim", 0}}},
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
        {"q_norm_epsilon", kReal},
        {"k_norm_epsilon", kReal},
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
      {"MoE", "FFFfFfff", 1, ofExperts()},
      {"FusedConv", "FFff", 1, ofConv() + AttributeList{{"activation", ""}, {"activation_params", kReals}}},
      {"FusedGemm", "FFf", 1,
       ofGemm() + AttributeList{{"beta", 1.0F},
                                {"activation", ""},
                                {"activation_alpha", kReal},
                                {"activation_beta", kReal},
                                {"activation_gamma", kReal}}},
      {"TransposeMatMul", "FF", 1, ofGemm()},
      {"Gelu", "F", 1, {}},
      {"BiasGelu", "FF", 1, {}},
      {"FastGelu", "Ff", 1, {}},
      {"QuickGelu", "F", 1, {{"alpha", 1.702F}}},
      {"FusedMatMul", "FF", 1, ofGemm() + AttributeList{{"transBatchA", 0}, {"transBatchB", 0}}},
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
  std::vector<std::string> types = Schema::all_numeric_types_ir4();
  types.emplace_back("tensor(bool)");
  for (const char* name :
       {"int4", "uint4", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "float4e2m1"}) {
    types.push_back(std::string("tensor(") + name + ")");
  }
  schema.TypeConstraint("A", types, "");
  for (int i = 0; i < std::ssize(declaration.inputs); ++i) {
    const char letter = declaration.inputs[i];
    const auto kind = static_cast<char>(std::toupper(letter));
    const auto option = letter == 'V' ? Schema::Variadic : letter == kind ? Schema::Single : Schema::Optional;
    schema.Input(i, "input " + std::to_string(i), "", std::string(1, letter == 'V' ? 'A' : kind), option,
                 /*is_homogeneous=*/false);
  }
  for (int i = 0; i < declaration.outputs; ++i) {
    schema.Output(i, "output " + std::to_string(i), "", "A",
                  i < declaration.requiredOutputs ? Schema::Single : Schema::Optional);
  }
  for (const Attribute& attribute : declaration.attributes) declare(schema, attribute);
  schema.Finalize();
  return schema;
}

}  // namespace

const onnx::OpSchema* findRuntimeSchema(const std::string& domain, const std::string& name) {
  static const auto kSchemas = [] {
    std::map<std::pair<std::string, std::string>, onnx::OpSchema> schemas;
    for (const auto family :
         {fusedDeclarations, quantizedDeclarations, experimentalDeclarations, exportedDeclarations}) {
      for (const Declaration& declaration : family()) {
        schemas.emplace(std::pair(declaration.domain, declaration.name), schemaOf(declaration));
      }
    }
    return schemas;
  }();
  const auto found = kSchemas.find({domain, name});
  return found != kSchemas.end() ? &found->second : nullptr;
}

}  // namespace vmx::compiler
