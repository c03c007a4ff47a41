// An application written against API version 1. It runs in its own folder, and takes a path that it may write to.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vmx.h>

#define EXPECT(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define TRY(call) succeed(__LINE__, call)

static void fail(int line, const char* what) {
  fprintf(stderr, "line %d: %s\n", line, what);
  exit(1);
}

static void succeed(int line, vmx_status* status) {
  if (status != NULL) fail(line, vmx_status_message(status));
}

static vmx_code codeOf(vmx_status* status) {
  const vmx_code code = vmx_status_code(status);
  vmx_status_free(status);
  return code;
}

static float xValues[] = {1, 0, 0, 1};
static float shiftValues[] = {0, 0, 0, 5, 5, 5};
static const float kExpected[] = {1, 2, 3, 15, 25, 35};
static int64_t xShape[] = {2, 2};
static int64_t shiftShape[] = {2, 3};
static const DLTensor kInputs[] = {{xValues, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, xShape, NULL, 0},
                                   {shiftValues, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shiftShape, NULL, 0}};

static bool isExpected(const float* values) {
  for (int i = 0; i < 6; ++i) {
    if (values[i] != kExpected[i]) return false;
  }
  return true;
}

static void describe(const vmx_program* program) {
  const vmx_function_info* function = vmx_program_function(program, 0);
  EXPECT(function->input_count == 2 && function->output_count == 1);
  const vmx_tensor_info* x = function->inputs[0];
  EXPECT(strcmp(x->name, "x") == 0 && strcmp(vmx_dtype_name(x->dtype), "float32") == 0 && x->rank == 2);
  EXPECT(x->dims[0].size == -1 && strcmp(x->dims[0].name, "rows") == 0 && x->dims[1].size == 2);
  EXPECT(strcmp(vmx_program_metadata(program)->graph_name, "affine") == 0);
  EXPECT(vmx_program_device(program).device_type == kDLCPU);
}

static void run(const vmx_program* program) {
  vmx_context* context = NULL;
  TRY(vmx_context_create(program, NULL, &context));
  TRY(vmx_context_set_threads(context, 2));
  EXPECT(vmx_context_threads(context) == 2);

  const DLTensor* lent = NULL;
  TRY(vmx_dry_run(context, kInputs, 2, NULL));
  TRY(vmx_context_output(context, 0, &lent));
  EXPECT(lent->ndim == 2 && lent->shape[0] == 2 && lent->shape[1] == 3);
  EXPECT(codeOf(vmx_run(context, kInputs, 1)) == VMX_INVALID_ARGUMENT);
  TRY(vmx_context_set_memory_limit(context, 1));
  EXPECT(codeOf(vmx_run(context, kInputs, 2)) == VMX_OUT_OF_MEMORY);
  TRY(vmx_context_set_memory_limit(context, 0));

  DLManagedTensor* taken = NULL;
  size_t index = 1;
  TRY(vmx_run(context, kInputs, 2));
  TRY(vmx_context_find_output(context, "y", &index));
  TRY(vmx_context_take_output(context, index, &taken));

  float buffer[6];
  const char* const names[] = {"shift", "x"};
  const DLTensor swapped[] = {kInputs[1], kInputs[0]};
  const vmx_profile_entry* const* entries = NULL;
  size_t count = 0;
  TRY(vmx_context_set_output_buffer(context, 0, buffer, sizeof buffer));
  TRY(vmx_context_set_profiling(context, true));
  TRY(vmx_run_named(context, names, swapped, 2));
  TRY(vmx_context_profile(context, &entries, &count));
  EXPECT(isExpected(buffer) && count > 0 && entries[0]->calls == 1);

  TRY(vmx_context_trim(context));
  EXPECT(vmx_context_memory(context) == 0);
  vmx_context_free(context);
  EXPECT(isExpected(taken->dl_tensor.data));
  taken->deleter(taken);
}

int main(int argc, char** argv) {
  EXPECT(argc == 2 && vmx_api_version() >= 1);
  vmx_options* options = NULL;
  TRY(vmx_options_create(&options));
  TRY(vmx_options_set_verify(options, true));
  TRY(vmx_options_add_target(options, "native"));
  TRY(vmx_options_set_dim(options, "rows", 1, 8));
  TRY(vmx_compile("affine.onnxtxt", argv[1], options));

  const char* const paths[] = {"functions.vmx", "affine.onnxtxt", argv[1]};
  vmx_program* program = NULL;
  for (int i = 0; i < 3; ++i) {
    TRY(vmx_program_load(paths[i], options, &program));
    describe(program);
    run(program);
    vmx_program_free(program);
  }
  EXPECT(codeOf(vmx_program_load("absent.vmx", NULL, &program)) == VMX_IO_ERROR);
  EXPECT(codeOf(vmx_program_load("keep.vmx", NULL, &program)) == VMX_UNSUPPORTED);
  vmx_options_free(options);
  puts("done");
  return 0;
}
