#include "tools/run/inputs.h"

#include <algorithm>

#include "format/disassembler.h"
#include "format/error.h"
#include "tools/command.h"
#include "tools/run/npy.h"
#include "tools/run/signature.h"

namespace vmx::tools {
namespace {

/// Any other mismatch is left for the run to refuse.
Array convertFor(const vmx_tensor_info& input, StoredArray stored) {
  const DType wanted = dtypeFrom(input.dtype);
  Array given = std::move(stored).interpretedAs(wanted);
  const bool isConvertible =
      (given.dtype == DType::F64 && isFloat(wanted)) || (isInteger(given.dtype) && isInteger(wanted));
  if (given.dtype == wanted || !isConvertible) return given;

  Array converted{wanted, given.shape};
  converted.allocate();
  for (size_t i = 0, count = given.count(); i < count; ++i) {
    if (!converted.set(i, given.get(i))) {
      throw UserError(ErrorKind::InvalidArgument, "input '{}' is {}, and its value {} does not fit the model's {}",
                      input.name, nameOf(given.dtype), given.get(i), nameOf(wanted));
    }
  }
  printNote("vm-run: converted input '{}' from {} to {}", input.name, nameOf(given.dtype), nameOf(wanted));
  return converted;
}

/// The last axis of unknown size takes what the fixed ones leave, and the other unknown sizes are 1.
std::vector<int64_t> shapeForValues(const vmx_tensor_info& input, size_t count) {
  if (input.dynamic_rank && count != 1) return {static_cast<int64_t>(count)};
  std::vector<int64_t> shape;
  for (const vmx_dim& dim : std::span(input.dims, input.rank)) shape.push_back(dim.size < 0 ? 1 : dim.size);
  const size_t fixed = Array{.shape = shape}.count();
  for (size_t axis = input.rank; axis-- > 0;) {
    if (input.dims[axis].size >= 0 || fixed == 0) continue;
    shape[axis] = static_cast<int64_t>(count / fixed);
    break;
  }
  return shape;
}

/// Nothing unless `text` is a list of numbers.
std::optional<Array> parseValues(const vmx_tensor_info& input, std::string_view text) {
  std::vector<Number> values;
  for (const std::string& item : splitAtCommas(text)) {
    const std::optional<Number> value = parseNumber<Number>(item);
    if (!value && item != "true" && item != "false") return std::nullopt;
    values.push_back(value.value_or(item == "true" ? 1 : 0));
  }
  Array array{dtypeFrom(input.dtype), shapeForValues(input, values.size())};
  if (array.count() != values.size()) {
    throw UsageError("{} values do not fill the fixed sizes of input '{}'", values.size(), input.name);
  }
  array.allocate();
  for (size_t i = 0; i < values.size(); ++i) {
    if (!array.set(i, values[i])) {
      throw UsageError("input '{}' is {}, which cannot hold {}", input.name, nameOf(array.dtype), values[i]);
    }
  }
  return array;
}

class InputReader {
 public:
  /// `inputs` are the function's, and then those that only a name can give.
  InputReader(const vmx_function_info& function, Signature inputs)
      : function_(function), inputs_(inputs), arrays_(inputs_.size()) {}

  void read(const std::string& argument) {
    std::error_code ignored;
    if (const std::optional<size_t> index = namedBy(argument)) {
      readNamed(*index, argument.substr(std::string_view(inputs_[*index]->name).size() + 1));
    } else if (argument.find('=') != std::string::npos && !std::filesystem::exists(argument, ignored)) {
      throw UsageError("the model has no input '{}'; it has {}", argument.substr(0, argument.find('=')),
                       listNames(inputs_));
    } else {
      readFile(argument);
    }
  }

  std::map<std::string, Array> finish() && {
    for (StoredArray& stored : unnamed_) {
      const size_t index = std::ranges::find(arrays_, DType::None, &Array::dtype) - arrays_.begin();
      if (index >= function_.input_count)
        throw UsageError("too many inputs; the model has {}", listNames(inputsOf(function_)));
      place(index, convertFor(*inputs_[index], std::move(stored)));
    }
    std::map<std::string, Array> byName;
    for (size_t i = 0; i < arrays_.size(); ++i) {
      if (arrays_[i].dtype != DType::None) byName[inputs_[i]->name] = std::move(arrays_[i]);
    }
    return byName;
  }

 private:
  /// The longest name that is followed by '=', since names and paths may both hold that character.
  std::optional<size_t> namedBy(const std::string& argument) const {
    for (size_t equals = argument.size(); equals-- > 0;) {
      for (size_t i = 0; argument[equals] == '=' && i < inputs_.size(); ++i) {
        if (argument.compare(0, equals, inputs_[i]->name) == 0) return i;
      }
    }
    return std::nullopt;
  }

  void readNamed(size_t index, const std::string& value) {
    const vmx_tensor_info& input = *inputs_[index];
    if (std::optional<Array> values = parseValues(input, value)) return place(index, std::move(*values));
    std::vector<StoredArray> arrays = readArrays(value);
    if (arrays.size() != 1) {
      throw UsageError("'{}' holds {} arrays, but input '{}' takes one; give the file without a name", value,
                       arrays.size(), input.name);
    }
    place(index, convertFor(input, std::move(arrays.front())));
  }

  // A .npz may hold the expected outputs too.
  void readFile(const std::string& path) {
    for (StoredArray& stored : readArrays(path)) {
      if (stored.key.empty()) {
        unnamed_.push_back(std::move(stored));
      } else if (const std::optional<size_t> index = findByKey(inputs_, stored.key, "input")) {
        place(*index, convertFor(*inputs_[*index], std::move(stored)));
      } else if (!findByKey(outputsOf(function_), stored.key, "output")) {
        throw UsageError("'{}' holds '{}', but the model has no such input; it has {}", path, stored.key,
                         listNames(inputs_));
      }
    }
  }

  void place(size_t index, Array array) {
    if (arrays_[index].dtype != DType::None) throw UsageError("input '{}' is given twice", inputs_[index]->name);
    arrays_[index] = std::move(array);
  }

  const vmx_function_info& function_;
  Signature inputs_;
  std::vector<Array> arrays_;
  std::vector<StoredArray> unnamed_;
};

}  // namespace

std::map<std::string, Array> readInputs(const vmx_function_info& function, const vmx_signature& signature,
                                        const std::vector<std::string>& arguments) {
  std::vector<const vmx_tensor_info*> inputs(function.inputs, function.inputs + function.input_count);
  for (size_t i = 0; i < signature.initializer_count; ++i)
    inputs.push_back(signature.inputs[signature.input_count + i]->compiled);
  InputReader reader(function, inputs);
  for (const std::string& argument : arguments) reader.read(argument);
  return std::move(reader).finish();
}

std::vector<View> viewsOf(const std::vector<Array>& arrays) {
  std::vector<View> views;
  views.reserve(arrays.size());
  for (const Array& array : arrays) views.push_back(array.view());
  return views;
}

}  // namespace vmx::tools
