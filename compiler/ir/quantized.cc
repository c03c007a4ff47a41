#include "compiler/ir/quantized.h"

#include "compiler/ir/views.h"

namespace vmx::compiler {

Value dequantize(const Encoding& encoding) {
  const DType dtype = encoding.codes.dtype();
  if (!isInteger(dtype) || (encoding.zero && encoding.zero.dtype() != dtype)) {
    throw UserError(ErrorKind::InvalidModel, "quantised values must be integers of their zero point's type, but are {}",
                    nameOf(dtype));
  }
  const Shape& shape = encoding.codes.shape();
  std::vector<Value> operands = {encoding.codes};
  for (const Value part : {encoding.zero, encoding.scale}) {
    if (part) operands.push_back(broadcastTo(part, shape));
  }
  const op::Dequantize form = {static_cast<bool>(encoding.zero), static_cast<bool>(encoding.scale), encoding.block,
                               encoding.inEachRun};
  return encoding.codes.graph().add(form, std::move(operands), {form.hasScale ? DType::F32 : DType::I32, shape});
}

Value quantize(Value x, Value scale, Value zero) {
  return x.graph().add(op::Quantize{}, {x, broadcastTo(scale, x.shape()), broadcastTo(zero, x.shape())},
                       {zero.dtype(), x.shape()});
}

bool isEncoded(Value value) {
  while (value.op().is<op::Reindex, op::Reshape>()) value = value.operand(0);
  return value.op().is<op::Dequantize>();
}

std::optional<Encoding> encodingOf(Value value) {
  if (!isEncoded(value)) return std::nullopt;
  if (const auto* form = value.madeBy<op::Dequantize>()) {
    return Encoding{value.operand(0), form->hasZero ? value.operand(1) : Value(),
                    form->hasScale ? value.op().operands.back() : Value(), form->block, form->inEachRun};
  }
  Encoding encoding = *encodingOf(value.operand(0));
  for (Value* part : {&encoding.codes, &encoding.zero, &encoding.scale}) {
    if (*part) *part = value.graph().add(value.op().attributes, {*part}, {part->dtype(), value.shape()});
  }
  return encoding;
}

}  // namespace vmx::compiler
