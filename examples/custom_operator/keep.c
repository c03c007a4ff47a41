// A plug-in with the operator com.example.Keep: the elements of a float32 tensor that exceed the attribute `threshold`.

#include <string.h>
#include <vmx.h>

static float thresholdOf(const vmx_node* node) {
  for (size_t i = 0; i < node->attribute_count; ++i) {
    const vmx_attribute* attribute = &node->attributes[i];
    if (strcmp(attribute->name, "threshold") == 0 && attribute->kind == VMX_ATTRIBUTE_FLOAT)
      return attribute->floats[0];
  }
  return 0;
}

/// Counts the elements to keep, and copies them if `kept` is not NULL.
static int64_t keep(const DLTensor* x, float threshold, float* kept) {
  int64_t size = 1;
  for (int axis = 0; axis < x->ndim; ++axis) size *= x->shape[axis];
  const float* values = x->data;
  int64_t count = 0;
  for (int64_t i = 0; i < size; ++i) {
    if (!(values[i] > threshold)) continue;
    if (kept != NULL) kept[count] = values[i];
    ++count;
  }
  return count;
}

static const char* inferTypes(void* user, const vmx_node* node, const vmx_type* inputs, vmx_type* outputs) {
  (void)user;
  if (node->input_count != 1 || node->output_count != 1) return "Keep has one input and one output";
  if (inputs[0].dtype.code != kDLFloat || inputs[0].dtype.bits != 32) return "Keep takes float32";
  outputs[0] = (vmx_type){inputs[0].dtype, 1};
  return NULL;
}

static const char* inferShapes(void* user, const vmx_node* node, const DLTensor* inputs, int64_t* const* shapes) {
  (void)user;
  shapes[0][0] = keep(&inputs[0], thresholdOf(node), NULL);
  return NULL;
}

static const char* compute(void* user, const vmx_node* node, const DLTensor* inputs, const DLTensor* outputs) {
  (void)user;
  keep(&inputs[0], thresholdOf(node), outputs[0].data);
  return NULL;
}

const vmx_operator* vmx_plugin_operator(size_t index) {
  static const vmx_operator kKeep = {.api_version = VMX_API_VERSION,
                                     .domain = "com.example",
                                     .name = "Keep",
                                     .infer_types = inferTypes,
                                     .infer_shapes = inferShapes,
                                     .compute = compute};
  return index == 0 ? &kKeep : NULL;
}
