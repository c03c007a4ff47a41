// The C API of VMX. It only grows: a program built against one VMX_API_VERSION runs with every later library.
//
// Errors.     A function that can fail returns a status: NULL for success, else an object to read and free. On failure
//             it stores NULL in a handle that it would have made. No function aborts, prints or throws, and every
//             handle still works after a failure. A getter given NULL or an index out of range returns NULL or 0.
// Ownership.  Free each handle with its own function, which accepts NULL, in any order. A const pointer that the
//             library returns belongs to the handle that it came from. The library keeps no pointer that it is given,
//             but for output buffers and the `user` of a callback.
// Threads.    Any number of threads may share a program, and options that none of them changes. So may they a session.
//             A context serves one thread at a time; only vmx_context_cancel may be called meanwhile.
// Structs.    Those that the library hands out singly may gain members at their end.

#ifndef VMX_H
#define VMX_H

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VMX_API_VERSION 1
#define VMX_MAX_RANK 16
#define VMX_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/// The release of the library, such as "0.1.0".
VMX_API const char* vmx_version(void);
/// The VMX_API_VERSION that the library was built with.
VMX_API uint32_t vmx_api_version(void);

// Status

typedef struct vmx_status vmx_status;

typedef enum vmx_code {
  VMX_OK = 0,
  VMX_INVALID_ARGUMENT = 1,  ///< A wrong call, option or input.
  VMX_INVALID_MODEL = 2,     ///< A damaged or self-contradictory model.
  VMX_UNSUPPORTED = 3,       ///< Valid, but past what VMX does or what this machine runs.
  VMX_IO_ERROR = 4,
  VMX_OUT_OF_MEMORY = 5,
  VMX_CANCELLED = 6,
  VMX_OPERATOR_FAILED = 7,  ///< A registered operator reported an error or broke its contract.
  VMX_INTERNAL_ERROR = 8,   ///< A bug in VMX.
} vmx_code;

VMX_API vmx_code vmx_status_code(const vmx_status* status);
/// What went wrong, where, and how to mend it; "" for success. It is UTF-8, with control characters escaped.
VMX_API const char* vmx_status_message(const vmx_status* status);
VMX_API void vmx_status_free(vmx_status* status);

// Element types are DLPack's, with the codes of DLPack 1.1 for bool and the small floats. A type narrower than a byte
// takes a whole byte, with its bits at the low end and zeros above them.

/// The element of a tensor of strings, which only a session takes and gives. Its type is called "string".
typedef struct vmx_string {
  const char* data;  ///< In an output, a null follows it.
  size_t size;
} vmx_string;

/// The name that NumPy or ml_dtypes gives a type, such as "float32"; NULL if VMX has no such type.
VMX_API const char* vmx_dtype_name(DLDataType dtype);
/// The type of that name; it has 0 bits if there is none.
VMX_API DLDataType vmx_dtype_from_name(const char* name);

// Logging

typedef enum vmx_log_level {
  VMX_LOG_TRACE = 0,
  VMX_LOG_DEBUG = 1,
  VMX_LOG_INFO = 2,
  VMX_LOG_WARNING = 3,
  VMX_LOG_ERROR = 4,
} vmx_log_level;

typedef void (*vmx_log_callback)(void* user, vmx_log_level level, const char* message);

/// Sends the whole process's messages of `level` and above to `callback`, from any thread but one at a time. The
/// callback must not call the library. NULL restores the default: silence, unless the variable VMX_LOG names a level.
VMX_API vmx_status* vmx_set_log_callback(vmx_log_level level, vmx_log_callback callback, void* user);

// Your own operators

typedef enum vmx_attribute_kind {
  VMX_ATTRIBUTE_INT = 0,
  VMX_ATTRIBUTE_FLOAT = 1,
  VMX_ATTRIBUTE_STRING = 2,
  VMX_ATTRIBUTE_INTS = 3,
  VMX_ATTRIBUTE_FLOATS = 4,
  VMX_ATTRIBUTE_STRINGS = 5,
} vmx_attribute_kind;

/// The array that fits `kind` holds `count` values. A single value is a list of one.
typedef struct vmx_attribute {
  const char* name;
  vmx_attribute_kind kind;
  size_t count;
  const int64_t* ints;
  const float* floats;
  const char* const* strings;
} vmx_attribute;

/// A tensor's type short of its sizes.
typedef struct vmx_type {
  DLDataType dtype;
  int32_t rank;
} vmx_type;

/// One use of an operator in a model.
typedef struct vmx_node {
  const char* name;
  size_t input_count;
  size_t output_count;
  size_t attribute_count;
  const vmx_attribute* attributes;
  const vmx_type* output_types;  ///< What infer_types gave; not to be read inside it.
} vmx_node;

/// An operator that the application supplies. Each callback returns NULL, or an error message that stays valid until
/// the thread's next callback. Several threads may be in them at once. Tensors are in row-major order, without strides,
/// and an omitted input has a dtype of 0 bits.
typedef struct vmx_operator {
  uint32_t api_version;  ///< VMX_API_VERSION
  const char* domain;
  const char* name;
  void* user;
  /// Gives each output its type. It is called when a model is compiled, and again at load to check the answer.
  const char* (*infer_types)(void* user, const vmx_node* node, const vmx_type* inputs, vmx_type* outputs);
  /// Writes the sizes of output i to shapes[i]. It is called in every run, and may read the inputs' elements.
  const char* (*infer_shapes)(void* user, const vmx_node* node, const DLTensor* inputs, int64_t* const* shapes);
  /// Writes every element of the outputs.
  const char* (*compute)(void* user, const vmx_node* node, const DLTensor* inputs, const DLTensor* outputs);
  /// Called once, when nothing uses the operator any more. May be NULL.
  void (*release)(void* user);
} vmx_operator;

/// What a plug-in defines: its operators by index, and NULL past the last. It need not link with libvmx.
VMX_API const vmx_operator* vmx_plugin_operator(size_t index);

// Options for compiling and loading. Wherever they are taken, NULL stands for the defaults.

typedef struct vmx_options vmx_options;

/// Told of each stage of a compile and the share of the work that is done. Returning true cancels the compile.
typedef bool (*vmx_progress_callback)(void* user, const char* stage, double done);

VMX_API vmx_status* vmx_options_create(vmx_options** options);
VMX_API void vmx_options_free(vmx_options* options);
/// Checks the weights of a .vmx against their checksum at load, which reads them all.
VMX_API vmx_status* vmx_options_set_verify(vmx_options* options, bool verify);
/// Where loaded programs run: "cpu", which is the default, "cuda" or "cuda:N".
VMX_API vmx_status* vmx_options_set_device(vmx_options* options, const char* device);
/// Copies the definition. If that fails, `release` is not called.
VMX_API vmx_status* vmx_options_add_operator(vmx_options* options, const vmx_operator* definition);
/// Adds the operators of the shared library at `path`, which stays loaded for good.
VMX_API vmx_status* vmx_options_add_plugin(vmx_options* options, const char* path);
/// "portable", which is the default, "native", "x86-64", an x86-64 level, "aarch64", "cuda", "ptx" or a card such as
/// "sm_90". Only vmx_compile heeds it.
VMX_API vmx_status* vmx_options_add_target(vmx_options* options, const char* target);
/// What products may round float32 operands to: "fp32", "tf32", which is the default, "f16" or "bf16". The CPU rounds
/// only for "bf16".
VMX_API vmx_status* vmx_options_set_precision(vmx_options* options, const char* precision);
/// Rounds the weights of products: "exact", which is the default, "f16", "int8" or "int4".
VMX_API vmx_status* vmx_options_set_weights(vmx_options* options, const char* format);
/// Compiles for the sizes `min` to `max` of a named dimension; other sizes are then refused.
VMX_API vmx_status* vmx_options_set_dim(vmx_options* options, const char* name, int64_t min, int64_t max);
/// The same, and it is no mistake if the model has no such dimension.
VMX_API vmx_status* vmx_options_set_dim_if_present(vmx_options* options, const char* name, int64_t min, int64_t max);
/// Gives an input a shape in place of the one that the model declares or lacks. Each size is a number, a name or "?".
VMX_API vmx_status* vmx_options_set_shape(vmx_options* options, const char* input, const char* const* sizes,
                                          size_t rank);
/// Gives a 0 or -1 in Reshape's target its special meaning even where it is computed from the inputs' sizes.
VMX_API vmx_status* vmx_options_set_exact_reshape(vmx_options* options, bool exact);
/// Compiles with a copy of a tensor on the CPU in place of the initializer of that name, if there is one.
VMX_API vmx_status* vmx_options_set_initializer(vmx_options* options, const char* name, const DLTensor* tensor);
/// Where the external data of a model that is given as bytes lies.
VMX_API vmx_status* vmx_options_set_data_folder(vmx_options* options, const char* folder);
/// Treats every unknown size of every input as its own, whatever it is called.
VMX_API vmx_status* vmx_options_set_ignore_dim_names(vmx_options* options, bool ignore);
/// Whether 3x3 convolutions on the CPU may use Winograd's algorithms, which are faster and round more.
/// The default is true.
VMX_API vmx_status* vmx_options_set_winograd(vmx_options* options, bool allowed);
/// Adds a file of ONNX text functions, each a pattern to merge into a composite of that name.
VMX_API vmx_status* vmx_options_add_composites(vmx_options* options, const char* path);
/// Writes the compiler's intermediate forms into a folder.
VMX_API vmx_status* vmx_options_set_dump_ir(vmx_options* options, const char* folder);
VMX_API vmx_status* vmx_options_set_progress(vmx_options* options, vmx_progress_callback callback, void* user);

/// The kernel that the compiler chose for one heavy operation. Names are the model's own bytes.
typedef struct vmx_remark {
  const char* function;
  const char* device;  ///< "cpu" or "cuda"
  size_t node_count;
  const char* const* nodes;  ///< Those of the ONNX model, the heavy one first.
  const char* operation;     ///< Such as "matmul", "conv" or "attention".
  const char* kernel;
  size_t reason_count;
  const char* const* reasons;  ///< Why each faster kernel did not apply.
  bool is_fallback;            ///< The kernel is a general one, which may be many times slower. The log warns of that.
} vmx_remark;

/// Told of each heavy operation of each function and device, in the order in which they run. `remark` is valid until it
/// returns.
typedef void (*vmx_remark_callback)(void* user, const vmx_remark* remark);

VMX_API vmx_status* vmx_options_set_remarks(vmx_options* options, vmx_remark_callback callback, void* user);
/// Writes a remark as vm-compile --explain prints it, in lines that are safe to print. Like snprintf, it writes at most
/// `size` bytes, ends them with a null and returns the length of the whole text.
VMX_API size_t vmx_remark_text(const vmx_remark* remark, char* buffer, size_t size);

// Compiling. It opens libvmx-compiler.so, beside this library or else on the search path.

/// Compiles an ONNX model, binary or text, into a .vmx file that appears whole or not at all.
VMX_API vmx_status* vmx_compile(const char* model_path, const char* output_path, const vmx_options* options);
VMX_API vmx_status* vmx_compile_memory(const void* model, size_t size, const char* output_path,
                                       const vmx_options* options);
/// Compiles several models into the functions of one file, which stores equal weights once.
VMX_API vmx_status* vmx_compile_functions(const char* const* names, const char* const* model_paths, size_t count,
                                          const char* output_path, const vmx_options* options);

// Programs

typedef struct vmx_program vmx_program;

typedef struct vmx_dim {
  int64_t size;      ///< -1 unless it is fixed.
  const char* name;  ///< For an input the model's name for the size, for an output its expression; "" if anonymous.
  int64_t min;       ///< The sizes that an input accepts;
  int64_t max;       ///< -1 for no upper bound.
} vmx_dim;

typedef struct vmx_tensor_info {
  const char* name;
  DLDataType dtype;
  size_t rank;
  const vmx_dim* dims;
  bool dynamic_rank;    ///< An output whose rank is decided at run time; `rank` is then the largest.
  int64_t index_limit;  ///< For an input that indexes tables of fixed length, the shortest length; else 0.
  bool holds_strings;   ///< Its int64 elements are positions in the function's `strings`, or past them for others.
} vmx_tensor_info;

typedef struct vmx_function_info {
  const char* name;
  size_t input_count;
  const vmx_tensor_info* const* inputs;
  size_t output_count;
  const vmx_tensor_info* const* outputs;
  size_t string_count;
  const vmx_string* strings;
} vmx_function_info;

/// What the ONNX model says of itself.
typedef struct vmx_metadata {
  const char* producer;
  const char* graph_name;
  const char* graph_description;
  const char* domain;
  const char* description;
  int64_t version;
  size_t property_count;
  const char* const* property_keys;
  const char* const* property_values;
} vmx_metadata;

/// Maps a .vmx file, or compiles an ONNX model in this process. A .vmx holds native code: load only one that you trust.
VMX_API vmx_status* vmx_program_load(const char* path, const vmx_options* options, vmx_program** program);
/// The same for bytes, which the caller may free afterwards.
VMX_API vmx_status* vmx_program_load_memory(const void* bytes, size_t size, const vmx_options* options,
                                            vmx_program** program);
VMX_API void vmx_program_free(vmx_program* program);
VMX_API size_t vmx_program_function_count(const vmx_program* program);
VMX_API const vmx_function_info* vmx_program_function(const vmx_program* program, size_t index);
VMX_API const vmx_metadata* vmx_program_metadata(const vmx_program* program);
/// The target of the code that this machine runs, such as "x86-64-v3" or "cuda".
VMX_API const char* vmx_program_target(const vmx_program* program);
VMX_API DLDevice vmx_program_device(const vmx_program* program);

// Contexts: one caller's memory and threads for one function

typedef struct vmx_context vmx_context;

/// Returning true cancels the run.
typedef bool (*vmx_poll_callback)(void* user);

/// `function` is a name, or NULL for the first.
VMX_API vmx_status* vmx_context_create(const vmx_program* program, const char* function, vmx_context** context);
VMX_API void vmx_context_free(vmx_context* context);
VMX_API const vmx_function_info* vmx_context_function(const vmx_context* context);
/// With 0, as at the start, one for each physical core that the process's affinity and cgroup allow.
VMX_API vmx_status* vmx_context_set_threads(vmx_context* context, int threads);
VMX_API int vmx_context_threads(const vmx_context* context);
/// Bounds the context's working memory plus the outputs that one run allocates; 0 for no bound.
VMX_API vmx_status* vmx_context_set_memory_limit(vmx_context* context, size_t bytes);
/// The working memory that the context keeps between runs.
VMX_API size_t vmx_context_memory(const vmx_context* context);
/// Returns that memory to the system. The next run takes it again.
VMX_API vmx_status* vmx_context_trim(vmx_context* context);
/// Restarts the stream of the model's random operators.
VMX_API vmx_status* vmx_context_set_seed(vmx_context* context, uint64_t seed);
/// Ends the run in progress, after its current kernel, with VMX_CANCELLED. Does nothing to an idle context. Any thread
/// and any signal handler may call it.
VMX_API void vmx_context_cancel(vmx_context* context);
/// The running thread calls `callback` about every 50 ms of a run, between kernels.
VMX_API vmx_status* vmx_context_set_poll(vmx_context* context, vmx_poll_callback callback, void* user);

/// Queues later runs of a CUDA program in a CUstream or cudaStream_t of the device's primary context; NULL is the
/// default stream. A run may then return before its outputs on the device are ready: they, and its inputs there, are in
/// use in that stream's order. At the start, and with VMX_OWN_STREAM, the context has a stream of its own, which
/// follows the default stream, and every run waits for it.
VMX_API vmx_status* vmx_context_set_stream(vmx_context* context, void* stream);
#define VMX_OWN_STREAM ((void*)-1)

// Running

/// Inputs go in the function's order, and lie on the CPU or on the program's device. One that is on that device in
/// row-major order (on CUDA, at a multiple of 16 bytes) is read in place; any other is copied.
VMX_API vmx_status* vmx_run(vmx_context* context, const DLTensor* inputs, size_t count);
VMX_API vmx_status* vmx_run_named(vmx_context* context, const char* const* names, const DLTensor* inputs, size_t count);
/// Finds the outputs' shapes, and the bytes of arena that a run would need, without running a kernel. The outputs get
/// no data, and inputs need none unless sizes depend on their values. `arena_bytes` may be NULL.
VMX_API vmx_status* vmx_dry_run(vmx_context* context, const DLTensor* inputs, size_t count, size_t* arena_bytes);

VMX_API vmx_status* vmx_context_find_output(const vmx_context* context, const char* name, size_t* index);
// An output is in row-major order and its `strides` are NULL, with one exception. If it is an input with rows appended,
// such as a decoder's cache, and that input was an output of an earlier run, the two share memory. It then has
// `strides`, which must come back with it, and must not be written to.

/// Lends an output of the last run. It is valid until the next run returns, so it may be an input of that run.
VMX_API vmx_status* vmx_context_output(const vmx_context* context, size_t index, const DLTensor** tensor);
/// Hands over an output of the last run without a copy. It may outlive the context; call its deleter, on any thread.
VMX_API vmx_status* vmx_context_take_output(vmx_context* context, size_t index, DLManagedTensor** tensor);
/// Makes later runs write an output to the caller's memory, and fail if it does not fit or overlaps an input or another
/// output. With NULL the runtime allocates it again.
VMX_API vmx_status* vmx_context_set_output_buffer(vmx_context* context, size_t index, void* buffer, size_t bytes);
/// Says where later runs put an output, and where its buffer lies if it has one: kDLCPU, as at the start, or for a CUDA
/// program kDLCUDA. Runs and vmx_cuda_fetch, in any stream, wait for an output on the device, and its memory is not
/// used again until they are done. For work of your own in another stream, call vmx_cuda_share.
VMX_API vmx_status* vmx_context_set_output_device(vmx_context* context, size_t index, DLDeviceType device);

// CUDA, for callers that have no other library for it. Streams are those of vmx_context_set_stream.

/// Fails if there is no driver that works. It starts the driver, which a child that is forked later cannot use.
VMX_API vmx_status* vmx_cuda_device_count(int* count);
/// Whether there is a device that runs VMX's kernels. It asks in a child process, so this one's driver does not start.
VMX_API bool vmx_cuda_is_available(void);
/// Makes a row-major tensor of zeros with the device, type and shape of `like`. Call its deleter.
VMX_API vmx_status* vmx_cuda_allocate(const DLTensor* like, DLManagedTensor** tensor);
/// Copies a tensor on the host or on `device` to that device, into row-major order, behind the stream's work, and
/// waits.
VMX_API vmx_status* vmx_cuda_store(const DLTensor* tensor, void* stream, int device, void* destination);
/// Copies a tensor on a device to the host, into row-major order, behind the stream's work, and waits for that.
VMX_API vmx_status* vmx_cuda_fetch(const DLTensor* tensor, void* stream, void* destination);
/// Readies a tensor of VMX's for your own work in `stream`. That work waits for the elements, and what is queued before
/// the tensor is released ends before its memory is used again. With VMX_UNKNOWN_STREAM only the latter holds.
VMX_API vmx_status* vmx_cuda_share(const DLTensor* tensor, void* stream);
#define VMX_UNKNOWN_STREAM ((void*)-1)
/// Has VMX look for cuBLASLt in a folder `nvidia` that pip has made, if it is not on the library path. Call it before
/// the first run.
VMX_API vmx_status* vmx_cuda_add_package_folder(const char* folder);
/// Makes what is queued in `later` from now on wait for all that `earlier` holds now.
VMX_API vmx_status* vmx_cuda_order_streams(int device, void* earlier, void* later);

// Profiling

/// One launch.
typedef struct vmx_profile_span {
  double start;  ///< In seconds since the run began.
  double seconds;
  double flops;
  double bytes;
} vmx_profile_span;

/// What one place in the program has cost since profiling was turned on.
typedef struct vmx_profile_entry {
  const char* kernel;  ///< Or the name of a registered operator, "cublasLt", "fetch" or "send".
  size_t node_count;
  const char* const* nodes;  ///< The ONNX nodes that were fused into it.
  size_t composite_count;
  const char* const* composites;
  int64_t calls;
  double seconds;
  double flops;  ///< As the compiler estimates them, like `bytes`.
  double bytes;
  size_t span_count;
  const vmx_profile_span* spans;  ///< Its launches among the first 100,000 of the latest run.
} vmx_profile_entry;

/// Turning it on starts from zero.
VMX_API vmx_status* vmx_context_set_profiling(vmx_context* context, bool on);
/// Lends the entries of the places that have run, in the program's order, until the next call of this function.
VMX_API vmx_status* vmx_context_profile(vmx_context* context, const vmx_profile_entry* const** entries, size_t* count);

// Scaling: a model, not a measurement, of how a run divides among the context's threads, which may outnumber the cores.
// A launch takes as long as its largest share of items. Barriers, work that items repeat and memory bandwidth are not
// counted. The sum of `serial_seconds` over the sum of `parallel_seconds` is a ceiling on the speed-up.

/// The launches of one kernel at one place in the program.
typedef struct vmx_scaling_entry {
  const char* kernel;
  size_t node_count;
  const char* const* nodes;  ///< The ONNX nodes that were fused into it.
  int64_t calls;
  int64_t items;            ///< The work items of the call that loses most against a perfect split,
  int64_t threads;          ///< and the threads that it gets.
  double serial_seconds;    ///< Of all calls on one thread, from the compiler's estimates of flops and bytes.
  double parallel_seconds;  ///< The same on the context's threads.
} vmx_scaling_entry;

/// Lends the entries of the latest vmx_dry_run until the next call of this function. There are none for a dry run that
/// stopped early, or for a CUDA program.
VMX_API vmx_status* vmx_context_scaling(vmx_context* context, const vmx_scaling_entry* const** entries, size_t* count);

// Sessions: a model as its file describes it, for any number of threads at once.
//
// A session compiles an ONNX model through the compile cache, on the assumptions that give the fastest code. For a run
// that breaks one it compiles a variant: equal dimension names at unequal sizes, an input with a rank that the model
// does not declare, an overridden initializer, a computed 0 or -1 for Reshape. A .vmx keeps its contract.

typedef struct vmx_session vmx_session;

// These options concern only sessions.

/// As for vmx_context_create, vmx_context_set_threads and vmx_context_set_memory_limit.
VMX_API vmx_status* vmx_options_set_function(vmx_options* options, const char* function);
VMX_API vmx_status* vmx_options_set_threads(vmx_options* options, int threads);
VMX_API vmx_status* vmx_options_set_memory_limit(vmx_options* options, size_t bytes);
/// Starts the random stream. Runs that overlap get further streams, from `seed` + 1 on.
VMX_API vmx_status* vmx_options_set_seed(vmx_options* options, uint64_t seed);

typedef enum vmx_value_kind {
  VMX_VALUE_NONE = 0,      ///< A missing optional, or an initializer that is not overridden.
  VMX_VALUE_TENSOR = 1,    ///< One tensor.
  VMX_VALUE_SEQUENCE = 2,  ///< Any number of tensors, on the CPU.
  VMX_VALUE_MAP = 3,       ///< A vector of keys and a vector of values, on the CPU.
  VMX_VALUE_MAPS = 4,      ///< A sequence of maps: their common keys, and a matrix with a row of values for each.
} vmx_value_kind;

typedef struct vmx_value {
  vmx_value_kind kind;
  size_t count;
  const DLTensor* tensors;
} vmx_value;

typedef struct vmx_value_info {
  const char* name;
  vmx_value_kind kind;
  bool is_optional;
  DLDataType dtype;  ///< Of the elements, or of a map's values.
  DLDataType key_dtype;
  /// A tensor's shape as the model declares it, or else as far as the compiler has inferred it.
  bool has_shape;
  size_t rank;
  const vmx_dim* dims;
  const vmx_tensor_info* compiled;  ///< The tensor of the session's first program that has the elements.
} vmx_value_info;

typedef struct vmx_signature {
  size_t input_count;
  size_t initializer_count;
  const vmx_value_info* const* inputs;  ///< After them come the initializers that a run may override.
  size_t output_count;
  const vmx_value_info* const* outputs;
} vmx_signature;

/// Any member may be 0.
typedef struct vmx_run_options {
  size_t size;  ///< sizeof(vmx_run_options)
  void* user;
  vmx_poll_callback poll;  ///< See vmx_context_set_poll.
  /// Makes the run a profiled one, and is told its entries before the run returns.
  void (*profile)(void* user, const vmx_profile_entry* const* entries, size_t count);
  bool has_stream;
  void* stream;  ///< See vmx_context_set_stream.
  /// For each output, whether a tensor stays on the CUDA device. With NULL, all do if an input lies there.
  const bool* stays_on_device;
} vmx_run_options;

/// Opens a .vmx file or an ONNX model. The options are copied, and their callbacks are also called when a run compiles
/// a variant. VMX_PRECISION, VMX_WEIGHTS and VMX_WINOGRAD in the environment stand in for options that were not set.
VMX_API vmx_status* vmx_session_open(const char* path, const vmx_options* options, vmx_session** session);
/// The same for bytes, which the caller may free afterwards.
VMX_API vmx_status* vmx_session_open_memory(const void* bytes, size_t size, const vmx_options* options,
                                            vmx_session** session);
/// No run may be in progress.
VMX_API void vmx_session_free(vmx_session* session);
VMX_API const vmx_signature* vmx_session_signature(const vmx_session* session);
/// The first variant, which has the metadata, the target and the device.
VMX_API const vmx_program* vmx_session_program(const vmx_session* session);

/// Without `names`, the inputs go in the signature's order. With them, optionals may be left out. Either way the
/// initializers may. `outputs` gets a new value for each output, or NULLs after a failure. `options` may be NULL.
VMX_API vmx_status* vmx_session_run(vmx_session* session, const char* const* names, const vmx_value* inputs,
                                    size_t count, const vmx_run_options* options, vmx_value** outputs);
/// Like vmx_dry_run. `shapes` gets a sequence with a tensor without data for each output of the compiled function.
VMX_API vmx_status* vmx_session_dry_run(vmx_session* session, const char* const* names, const vmx_value* inputs,
                                        size_t count, vmx_value** shapes, size_t* arena_bytes);
/// Gives the variant for some tensors, by the names that a compiled function has for them, to run in a context of your
/// own.
VMX_API vmx_status* vmx_session_variant(vmx_session* session, const char* const* names, const DLTensor* inputs,
                                        size_t count, vmx_program** program);
/// Gives up the memory that is kept for later runs.
VMX_API vmx_status* vmx_session_trim(vmx_session* session);
/// For an output of a session, which may outlive that. Any thread may call it.
VMX_API void vmx_value_free(vmx_value* value);

#ifdef __cplusplus
}
#endif

#endif  // VMX_H
