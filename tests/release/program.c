// Run by scripts/test-wheel against the tarball, without the compiler's library.

#include <stdio.h>
#include <vmx.h>

int main(int count, char** arguments) {
  float values[] = {1, 2, 3};
  int64_t shape[] = {1, 3};
  const DLTensor x = {.data = values, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {kDLFloat, 32, 1}, .shape = shape};
  vmx_program* program = NULL;
  vmx_context* context = NULL;
  const DLTensor* y = NULL;
  vmx_status* status = vmx_program_load(arguments[count - 1], NULL, &program);
  if (!status) status = vmx_context_create(program, NULL, &context);
  if (!status) status = vmx_run(context, &x, 1);
  if (!status) status = vmx_context_output(context, 0, &y);
  if (status) {
    fprintf(stderr, "%s\n", vmx_status_message(status));
    return 1;
  }
  const float* results = y->data;
  printf("C gets %g and %g from %s\n", results[0], results[1], vmx_program_target(program));
  return results[0] != 14 || results[1] != 7;
}
