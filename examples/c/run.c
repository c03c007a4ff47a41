// Runs a model with one float32 input of three columns, such as ../scale.onnxtxt, and prints its first output.

#include <stdio.h>
#include <vmx.h>

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s MODEL\n", argv[0]);
    return 2;
  }
  float values[] = {1, 2, 3, 4, 5, 6};
  int64_t shape[] = {2, 3};
  const DLTensor x = {.data = values, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {kDLFloat, 32, 1}, .shape = shape};

  vmx_program* program = NULL;
  vmx_context* context = NULL;
  const DLTensor* y = NULL;
  vmx_status* status = vmx_program_load(argv[1], NULL, &program);
  if (!status) status = vmx_context_create(program, NULL, &context);
  if (!status) status = vmx_run(context, &x, 1);
  if (!status) status = vmx_context_output(context, 0, &y);

  const int failed = status != NULL;
  if (failed) {
    fprintf(stderr, "%s\n", vmx_status_message(status));
  } else {
    int64_t count = 1;
    for (int axis = 0; axis < y->ndim; ++axis) count *= y->shape[axis];
    for (int64_t i = 0; i < count; ++i) printf("%g\n", ((const float*)y->data)[i]);
  }
  vmx_status_free(status);
  vmx_context_free(context);
  vmx_program_free(program);
  return failed;
}
