// An application that uses sessions. It runs in its own folder, and takes a path that it may write to.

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

static DLTensor tensorOf(void* data, const char* type, int rank, int64_t* shape) {
  const DLTensor tensor = {data, {kDLCPU, 0}, rank, vmx_dtype_from_name(type), shape, NULL, 0};
  return tensor;
}

static void classify(const char* path) {
  float x[] = {-1, 0, 1, 1};
  vmx_string colours[] = {{"green", 5}, {"blue", 4}};
  int64_t shape[] = {2, 2};
  const DLTensor tensors[] = {tensorOf(x, "float32", 2, shape), tensorOf(colours, "string", 1, shape)};
  const vmx_value inputs[] = {{VMX_VALUE_TENSOR, 1, &tensors[0]}, {VMX_VALUE_TENSOR, 1, &tensors[1]}};
  vmx_value* outputs[3];
  vmx_session* session;
  TRY(vmx_session_open(path, NULL, &session));
  const vmx_signature* signature = vmx_session_signature(session);
  EXPECT(signature->input_count == 2 && signature->output_count == 3);
  EXPECT(signature->outputs[1]->kind == VMX_VALUE_MAPS);
  EXPECT(vmx_program_function(vmx_session_program(session), 0)->string_count >= 5);
  TRY(vmx_session_run(session, NULL, inputs, 2, NULL, outputs));
  TRY(vmx_session_trim(session));
  vmx_session_free(session);
  const vmx_string* labels = outputs[0]->tensors[0].data;
  EXPECT(strcmp(labels[0].data, "low") == 0 && strcmp(labels[1].data, "high") == 0);
  EXPECT(((const float*)outputs[1]->tensors[1].data)[5] == 0.25f);
  const int64_t* codes = outputs[2]->tensors[0].data;
  EXPECT(codes[0] == 8 && codes[1] == -1);
  for (int i = 0; i < 3; ++i) vmx_value_free(outputs[i]);
}

static void countEntries(void* user, const vmx_profile_entry* const* entries, size_t count) {
  (void)entries;
  *(size_t*)user = count;
}

static void useVariants(void) {
  float values[] = {1, 2, 3};
  int64_t sizes[] = {3, 2, 1};
  const char* names[] = {"x", "y", "factor"};
  const DLTensor tensors[] = {tensorOf(values, "float32", 1, &sizes[0]), tensorOf(values, "float32", 1, &sizes[1]),
                              tensorOf(&values[2], "float32", 1, &sizes[2])};
  vmx_value inputs[3];
  for (int i = 0; i < 3; ++i) inputs[i] = (vmx_value){VMX_VALUE_TENSOR, 1, &tensors[i]};
  vmx_options* options;
  TRY(vmx_options_create(&options));
  TRY(vmx_options_set_threads(options, 1));
  TRY(vmx_options_set_seed(options, 1));
  TRY(vmx_options_set_dim_if_present(options, "absent", 1, 2));
  vmx_session* session;
  TRY(vmx_session_open("scale.onnxtxt", options, &session));
  vmx_options_free(options);
  EXPECT(vmx_session_signature(session)->initializer_count == 1);
  size_t profiled = 0;
  const vmx_run_options run = {.size = sizeof run, .user = &profiled, .profile = countEntries};
  for (size_t count = 2; count <= 3; ++count) {
    vmx_value* outputs[2];
    TRY(vmx_session_run(session, names, inputs, count, &run, outputs));
    EXPECT(((const float*)outputs[0]->tensors[0].data)[2] == 3.0f * count && outputs[1]->tensors[0].shape[0] == 2);
    for (int i = 0; i < 2; ++i) vmx_value_free(outputs[i]);
  }
  EXPECT(profiled > 0);
  vmx_session_free(session);
}

int main(void) {
  classify("labels.vmx");
  classify("labels.onnxtxt");
  useVariants();
  puts("done");
  return 0;
}
