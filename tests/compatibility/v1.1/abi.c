// What the binary interface has gained since v1. This compiles only while vmx.h agrees with all of it.

#include <vmx.h>

#define HOLDS(condition) _Static_assert(condition, #condition)
#define MEMBER(type, member, offset, bytes) \
  HOLDS(offsetof(type, member) == (offset) && sizeof(((type*)0)->member) == (bytes))

MEMBER(vmx_string, data, 0, 8);
MEMBER(vmx_string, size, 8, 8);
MEMBER(vmx_remark, function, 0, 8);
MEMBER(vmx_remark, device, 8, 8);
MEMBER(vmx_remark, node_count, 16, 8);
MEMBER(vmx_remark, nodes, 24, 8);
MEMBER(vmx_remark, operation, 32, 8);
MEMBER(vmx_remark, kernel, 40, 8);
MEMBER(vmx_remark, reason_count, 48, 8);
MEMBER(vmx_remark, reasons, 56, 8);
MEMBER(vmx_remark, is_fallback, 64, 1);
MEMBER(vmx_tensor_info, holds_strings, 48, 1);
MEMBER(vmx_function_info, string_count, 40, 8);
MEMBER(vmx_function_info, strings, 48, 8);
MEMBER(vmx_scaling_entry, kernel, 0, 8);
MEMBER(vmx_scaling_entry, node_count, 8, 8);
MEMBER(vmx_scaling_entry, nodes, 16, 8);
MEMBER(vmx_scaling_entry, calls, 24, 8);
MEMBER(vmx_scaling_entry, items, 32, 8);
MEMBER(vmx_scaling_entry, threads, 40, 8);
MEMBER(vmx_scaling_entry, serial_seconds, 48, 8);
MEMBER(vmx_scaling_entry, parallel_seconds, 56, 8);
MEMBER(vmx_value, kind, 0, 4);
MEMBER(vmx_value, count, 8, 8);
MEMBER(vmx_value, tensors, 16, 8);
MEMBER(vmx_value_info, name, 0, 8);
MEMBER(vmx_value_info, kind, 8, 4);
MEMBER(vmx_value_info, is_optional, 12, 1);
MEMBER(vmx_value_info, dtype, 14, 4);
MEMBER(vmx_value_info, key_dtype, 18, 4);
MEMBER(vmx_value_info, has_shape, 22, 1);
MEMBER(vmx_value_info, rank, 24, 8);
MEMBER(vmx_value_info, dims, 32, 8);
MEMBER(vmx_value_info, compiled, 40, 8);
MEMBER(vmx_signature, input_count, 0, 8);
MEMBER(vmx_signature, initializer_count, 8, 8);
MEMBER(vmx_signature, inputs, 16, 8);
MEMBER(vmx_signature, output_count, 24, 8);
MEMBER(vmx_signature, outputs, 32, 8);
MEMBER(vmx_run_options, size, 0, 8);
MEMBER(vmx_run_options, user, 8, 8);
MEMBER(vmx_run_options, poll, 16, 8);
MEMBER(vmx_run_options, profile, 24, 8);
MEMBER(vmx_run_options, has_stream, 32, 1);
MEMBER(vmx_run_options, stream, 40, 8);
MEMBER(vmx_run_options, stays_on_device, 48, 8);
HOLDS(VMX_VALUE_NONE == 0);
HOLDS(VMX_VALUE_TENSOR == 1);
HOLDS(VMX_VALUE_SEQUENCE == 2);
HOLDS(VMX_VALUE_MAP == 3);
HOLDS(VMX_VALUE_MAPS == 4);
HOLDS(sizeof(vmx_string) == 16 && sizeof(vmx_value) == 24);

vmx_status* vmx_options_set_dim_if_present(vmx_options*, const char*, int64_t, int64_t);
vmx_status* vmx_options_set_shape(vmx_options*, const char*, const char* const*, size_t);
vmx_status* vmx_options_set_exact_reshape(vmx_options*, bool);
vmx_status* vmx_options_set_initializer(vmx_options*, const char*, const DLTensor*);
vmx_status* vmx_options_set_data_folder(vmx_options*, const char*);
vmx_status* vmx_options_set_remarks(vmx_options*, vmx_remark_callback, void*);
size_t vmx_remark_text(const vmx_remark*, char*, size_t);
bool vmx_cuda_is_available(void);
vmx_status* vmx_cuda_add_package_folder(const char*);
vmx_status* vmx_cuda_share(const DLTensor*, void*);
vmx_status* vmx_cuda_allocate(const DLTensor*, DLManagedTensor**);
vmx_status* vmx_cuda_store(const DLTensor*, void*, int, void*);
vmx_status* vmx_context_scaling(vmx_context*, const vmx_scaling_entry* const**, size_t*);
vmx_status* vmx_options_set_function(vmx_options*, const char*);
vmx_status* vmx_options_set_threads(vmx_options*, int);
vmx_status* vmx_options_set_memory_limit(vmx_options*, size_t);
vmx_status* vmx_options_set_seed(vmx_options*, uint64_t);
vmx_status* vmx_session_open(const char*, const vmx_options*, vmx_session**);
vmx_status* vmx_session_open_memory(const void*, size_t, const vmx_options*, vmx_session**);
void vmx_session_free(vmx_session*);
const vmx_signature* vmx_session_signature(const vmx_session*);
const vmx_program* vmx_session_program(const vmx_session*);
vmx_status* vmx_session_run(vmx_session*, const char* const*, const vmx_value*, size_t, const vmx_run_options*, vmx_value**);
vmx_status* vmx_session_dry_run(vmx_session*, const char* const*, const vmx_value*, size_t, vmx_value**, size_t*);
vmx_status* vmx_session_variant(vmx_session*, const char* const*, const DLTensor*, size_t, vmx_program**);
vmx_status* vmx_session_trim(vmx_session*);
void vmx_value_free(vmx_value*);
