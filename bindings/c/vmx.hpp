// The C++17 API of VMX: owners for the handles of vmx.h, which documents each call, and exceptions for its statuses.

#ifndef VMX_HPP
#define VMX_HPP

#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "vmx.h"

namespace vmx {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(vmx_code code, const std::string& message) : std::runtime_error(message), code_(code) {}

  vmx_code code() const { return code_; }

 private:
  vmx_code code_;
};

namespace detail {

struct Free {
  void operator()(vmx_status* status) const { vmx_status_free(status); }
  void operator()(vmx_options* options) const { vmx_options_free(options); }
  void operator()(vmx_program* program) const { vmx_program_free(program); }
  void operator()(vmx_context* context) const { vmx_context_free(context); }
  void operator()(vmx_session* session) const { vmx_session_free(session); }
  void operator()(DLManagedTensor* tensor) const { tensor->deleter(tensor); }
};

template <typename Handle>
using Owned = std::unique_ptr<Handle, Free>;

inline std::vector<const char*> pointersTo(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& string : strings) pointers.push_back(string.c_str());
  return pointers;
}

}  // namespace detail

/// Frees a status, and throws if it is a failure.
inline void check(vmx_status* status) {
  const detail::Owned<vmx_status> owned(status);
  if (owned) throw Error(vmx_status_code(status), vmx_status_message(status));
}

template <typename T>
constexpr DLDataType dtypeOf() {
  static_assert(std::is_arithmetic_v<T>, "name other types with vmx_dtype_from_name");
  constexpr int kBool = 6;
  constexpr int kInteger = std::is_same_v<T, bool> ? kBool : int{std::is_signed_v<T> ? kDLInt : kDLUInt};
  return {static_cast<uint8_t>(std::is_floating_point_v<T> ? int{kDLFloat} : kInteger), sizeof(T) * 8, 1};
}

inline size_t elementCount(const DLTensor& tensor) {
  size_t count = 1;
  for (int axis = 0; axis < tensor.ndim; ++axis) count *= static_cast<size_t>(tensor.shape[axis]);
  return count;
}

/// The first element of a tensor whose dtype must be that of T.
template <typename T>
T* elements(const DLTensor& tensor) {
  constexpr DLDataType kWanted = dtypeOf<std::remove_const_t<T>>();
  if (tensor.dtype.code != kWanted.code || tensor.dtype.bits != kWanted.bits) {
    const char* actual = vmx_dtype_name(tensor.dtype);
    throw Error(VMX_INVALID_ARGUMENT, std::string("the tensor is ") + (actual ? actual : "of an unknown type") +
                                          ", not " + vmx_dtype_name(kWanted));
  }
  return reinterpret_cast<T*>(static_cast<char*>(tensor.data) + tensor.byte_offset);
}

/// An output that the caller owns. It is in row-major order, unless it is a cache that has grown in place.
class Tensor {
 public:
  explicit Tensor(DLManagedTensor* managed) : managed_(managed) {}

  const DLTensor& get() const { return managed_->dl_tensor; }
  std::vector<int64_t> shape() const { return {get().shape, get().shape + get().ndim}; }
  size_t size() const { return elementCount(get()); }
  bool isRowMajor() const {
    int64_t stride = 1;
    for (int axis = get().ndim; get().strides != nullptr && axis-- > 0; stride *= get().shape[axis]) {
      if (get().shape[axis] > 1 && get().strides[axis] != stride) return false;
    }
    return true;
  }
  template <typename T>
  T* data() const {
    if (!isRowMajor()) throw Error(VMX_INVALID_ARGUMENT, "the tensor has strides; read it with get() and elements()");
    return elements<T>(get());
  }

  /// Gives up ownership, to another library that takes DLPack.
  DLManagedTensor* release() { return managed_.release(); }

 private:
  detail::Owned<DLManagedTensor> managed_;
};

/// An input. It points to elements that must outlive the run.
class View {
 public:
  View(DLDataType dtype, const void* data, std::vector<int64_t> shape, DLDevice device = {kDLCPU, 0})
      : shape_(std::move(shape)) {
    tensor_.device = device;
    tensor_.data = const_cast<void*>(data);
    tensor_.dtype = dtype;
  }
  template <typename T>
  View(const T* data, std::vector<int64_t> shape, DLDevice device = {kDLCPU, 0})
      : View(dtypeOf<T>(), data, std::move(shape), device) {}
  View(const DLTensor& tensor) : tensor_(tensor), shape_(tensor.shape, tensor.shape + tensor.ndim) {}
  View(const Tensor& tensor) : View(tensor.get()) {}

  /// Valid as long as this view.
  DLTensor get() const {
    DLTensor tensor = tensor_;
    tensor.ndim = static_cast<int>(shape_.size());
    tensor.shape = const_cast<int64_t*>(shape_.data());
    return tensor;
  }

 private:
  DLTensor tensor_ = {nullptr, {kDLCPU, 0}, 0, {}, nullptr, nullptr, 0};
  std::vector<int64_t> shape_;
};

/// An operator that the application supplies; vmx_operator has the contract. An exception fails the compile or the run.
class Operator {
 public:
  virtual ~Operator() = default;

  virtual void inferTypes(const vmx_node& node, const vmx_type* inputs, vmx_type* outputs) const = 0;
  virtual void inferShapes(const vmx_node& node, const DLTensor* inputs, int64_t* const* shapes) const = 0;
  virtual void compute(const vmx_node& node, const DLTensor* inputs, const DLTensor* outputs) const = 0;

  /// The definition for the C API or a plug-in. It points to this object and the names, and owns none of them.
  vmx_operator define(const char* domain, const char* name) {
    return {VMX_API_VERSION,           domain, name, this, &call<&Operator::inferTypes>, &call<&Operator::inferShapes>,
            &call<&Operator::compute>, nullptr};
  }

 private:
  template <auto Method, typename... Arguments>
  static const char* call(void* self, const vmx_node* node, Arguments... arguments) {
    try {
      (static_cast<const Operator*>(self)->*Method)(*node, arguments...);
      return nullptr;
    } catch (const std::exception& error) {
      thread_local std::runtime_error failure("");
      failure = std::runtime_error(error.what());
      return failure.what();
    } catch (...) {
      return "an exception of an unknown type";
    }
  }
};

/// A vmx_remark that owns its strings.
struct Remark {
  std::string function;
  std::string device;
  std::vector<std::string> nodes;
  std::string operation;
  std::string kernel;
  std::vector<std::string> reasons;
  bool isFallback = false;

  static Remark copyOf(const vmx_remark& remark) {
    return {remark.function,   remark.device, {remark.nodes, remark.nodes + remark.node_count},
            remark.operation,  remark.kernel, {remark.reasons, remark.reasons + remark.reason_count},
            remark.is_fallback};
  }

  std::string text() const {
    const std::vector<const char*> names = detail::pointersTo(nodes);
    const std::vector<const char*> whys = detail::pointersTo(reasons);
    const vmx_remark plain = {function.c_str(), device.c_str(), names.size(), names.data(), operation.c_str(),
                              kernel.c_str(),   whys.size(),    whys.data(),  isFallback};
    std::string result(vmx_remark_text(&plain, nullptr, 0), '\0');
    vmx_remark_text(&plain, result.data(), result.size() + 1);
    return result;
  }
};

class Options {
 public:
  Options() {
    vmx_options* options = nullptr;
    check(vmx_options_create(&options));
    handle_.reset(options);
  }

  vmx_options* get() const { return handle_.get(); }

  Options& setVerify(bool verify) { return after(vmx_options_set_verify(get(), verify)); }
  Options& setDevice(const std::string& device) { return after(vmx_options_set_device(get(), device.c_str())); }
  Options& addPlugin(const std::filesystem::path& path) { return after(vmx_options_add_plugin(get(), path.c_str())); }
  Options& addTarget(const std::string& target) { return after(vmx_options_add_target(get(), target.c_str())); }
  Options& setPrecision(const std::string& name) { return after(vmx_options_set_precision(get(), name.c_str())); }
  Options& setWeights(const std::string& format) { return after(vmx_options_set_weights(get(), format.c_str())); }
  Options& setDim(const std::string& name, int64_t min, int64_t max) {
    return after(vmx_options_set_dim(get(), name.c_str(), min, max));
  }
  Options& setDimIfPresent(const std::string& name, int64_t min, int64_t max) {
    return after(vmx_options_set_dim_if_present(get(), name.c_str(), min, max));
  }
  Options& setShape(const std::string& input, const std::vector<std::string>& sizes) {
    return after(vmx_options_set_shape(get(), input.c_str(), detail::pointersTo(sizes).data(), sizes.size()));
  }
  Options& setExactReshape(bool exact) { return after(vmx_options_set_exact_reshape(get(), exact)); }
  Options& setInitializer(const std::string& name, const View& view) {
    const DLTensor tensor = view.get();
    return after(vmx_options_set_initializer(get(), name.c_str(), &tensor));
  }
  Options& setDataFolder(const std::filesystem::path& folder) {
    return after(vmx_options_set_data_folder(get(), folder.c_str()));
  }
  Options& setFunction(const std::string& name) { return after(vmx_options_set_function(get(), name.c_str())); }
  Options& setThreads(int threads) { return after(vmx_options_set_threads(get(), threads)); }
  Options& setMemoryLimit(size_t bytes) { return after(vmx_options_set_memory_limit(get(), bytes)); }
  Options& setSeed(uint64_t seed) { return after(vmx_options_set_seed(get(), seed)); }
  Options& setWinograd(bool allowed) { return after(vmx_options_set_winograd(get(), allowed)); }
  Options& setIgnoreDimNames(bool ignore) { return after(vmx_options_set_ignore_dim_names(get(), ignore)); }
  Options& addComposites(const std::filesystem::path& path) {
    return after(vmx_options_add_composites(get(), path.c_str()));
  }
  Options& setDumpIr(const std::filesystem::path& folder) {
    return after(vmx_options_set_dump_ir(get(), folder.c_str()));
  }
  Options& setProgress(vmx_progress_callback callback, void* user) {
    return after(vmx_options_set_progress(get(), callback, user));
  }
  Options& setRemarks(vmx_remark_callback callback, void* user) {
    return after(vmx_options_set_remarks(get(), callback, user));
  }
  /// Later compiles, one at a time, append to `remarks`, which must outlive them.
  Options& collectRemarks(std::vector<Remark>& remarks) {
    const auto append = [](void* list, const vmx_remark* remark) {
      static_cast<std::vector<Remark>*>(list)->push_back(Remark::copyOf(*remark));
    };
    return setRemarks(append, &remarks);
  }

  Options& addOperator(const std::string& domain, const std::string& name, std::unique_ptr<Operator> implementation) {
    if (!implementation) throw Error(VMX_INVALID_ARGUMENT, "the argument 'implementation' is null");
    vmx_operator definition = implementation->define(domain.c_str(), name.c_str());
    definition.release = [](void* self) { delete static_cast<Operator*>(self); };
    check(vmx_options_add_operator(get(), &definition));
    definition.user = implementation.release();
    return *this;
  }

 private:
  Options& after(vmx_status* status) {
    check(status);
    return *this;
  }

  detail::Owned<vmx_options> handle_;
};

inline void compile(const std::filesystem::path& model, const std::filesystem::path& output,
                    const Options& options = {}) {
  check(vmx_compile(model.c_str(), output.c_str(), options.get()));
}

/// Each model becomes the function of the name before it.
inline void compileFunctions(const std::vector<std::pair<std::string, std::filesystem::path>>& models,
                             const std::filesystem::path& output, const Options& options = {}) {
  std::vector<const char*> names;
  std::vector<const char*> paths;
  for (const auto& [name, path] : models) {
    names.push_back(name.c_str());
    paths.push_back(path.c_str());
  }
  check(vmx_compile_functions(names.data(), paths.data(), models.size(), output.c_str(), options.get()));
}

class Program {
 public:
  explicit Program(const std::filesystem::path& path, const Options& options = {}) {
    vmx_program* program = nullptr;
    check(vmx_program_load(path.c_str(), options.get(), &program));
    handle_.reset(program);
  }

  Program(const void* bytes, size_t size, const Options& options = {}) {
    vmx_program* program = nullptr;
    check(vmx_program_load_memory(bytes, size, options.get(), &program));
    handle_.reset(program);
  }

  /// Takes over a handle.
  explicit Program(vmx_program* program) : handle_(program) {}

  vmx_program* get() const { return handle_.get(); }
  size_t functionCount() const { return vmx_program_function_count(get()); }
  const vmx_function_info& function(size_t index = 0) const {
    if (index >= functionCount()) throw Error(VMX_INVALID_ARGUMENT, "there is no function " + std::to_string(index));
    return *vmx_program_function(get(), index);
  }
  const vmx_metadata& metadata() const { return *vmx_program_metadata(get()); }
  const char* target() const { return vmx_program_target(get()); }
  DLDevice device() const { return vmx_program_device(get()); }

 private:
  detail::Owned<vmx_program> handle_;
};

class Context {
 public:
  explicit Context(const Program& program, const char* function = nullptr) {
    vmx_context* context = nullptr;
    check(vmx_context_create(program.get(), function, &context));
    handle_.reset(context);
  }

  vmx_context* get() const { return handle_.get(); }
  const vmx_function_info& function() const { return *vmx_context_function(get()); }

  /// Inputs and outputs go in the function's order.
  std::vector<Tensor> run(const std::vector<View>& inputs) {
    check(vmx_run(get(), describe(inputs).data(), inputs.size()));
    return takeOutputs();
  }

  std::vector<Tensor> runNamed(const std::vector<std::pair<std::string, View>>& inputs) {
    std::vector<const char*> names;
    std::vector<DLTensor> tensors;
    for (const auto& [name, view] : inputs) {
      names.push_back(name.c_str());
      tensors.push_back(view.get());
    }
    check(vmx_run_named(get(), names.data(), tensors.data(), tensors.size()));
    return takeOutputs();
  }

  struct Plan {
    std::vector<Tensor> outputs;  // without data
    size_t arenaBytes = 0;
  };

  Plan dryRun(const std::vector<View>& inputs) {
    size_t arenaBytes = 0;
    check(vmx_dry_run(get(), describe(inputs).data(), inputs.size(), &arenaBytes));
    return {takeOutputs(), arenaBytes};
  }

  size_t findOutput(const std::string& name) const {
    size_t index = 0;
    check(vmx_context_find_output(get(), name.c_str(), &index));
    return index;
  }

  void setOutputBuffer(size_t index, void* buffer, size_t bytes) {
    check(vmx_context_set_output_buffer(get(), index, buffer, bytes));
  }
  void setOutputDevice(size_t index, DLDeviceType device) {
    check(vmx_context_set_output_device(get(), index, device));
  }
  void setStream(void* stream) { check(vmx_context_set_stream(get(), stream)); }
  void setThreads(int threads) { check(vmx_context_set_threads(get(), threads)); }
  int threads() const { return vmx_context_threads(get()); }
  void setMemoryLimit(size_t bytes) { check(vmx_context_set_memory_limit(get(), bytes)); }
  size_t memory() const { return vmx_context_memory(get()); }
  void trim() { check(vmx_context_trim(get())); }
  void setSeed(uint64_t seed) { check(vmx_context_set_seed(get(), seed)); }
  void cancel() { vmx_context_cancel(get()); }
  void setPoll(vmx_poll_callback callback, void* user) { check(vmx_context_set_poll(get(), callback, user)); }
  void setProfiling(bool on) { check(vmx_context_set_profiling(get(), on)); }

  std::vector<const vmx_profile_entry*> profile() {
    const vmx_profile_entry* const* entries = nullptr;
    size_t count = 0;
    check(vmx_context_profile(get(), &entries, &count));
    return {entries, entries + count};
  }

  std::vector<const vmx_scaling_entry*> scaling() {
    const vmx_scaling_entry* const* entries = nullptr;
    size_t count = 0;
    check(vmx_context_scaling(get(), &entries, &count));
    return {entries, entries + count};
  }

 private:
  static std::vector<DLTensor> describe(const std::vector<View>& views) {
    std::vector<DLTensor> tensors;
    tensors.reserve(views.size());
    for (const View& view : views) tensors.push_back(view.get());
    return tensors;
  }

  std::vector<Tensor> takeOutputs() {
    std::vector<Tensor> outputs;
    outputs.reserve(function().output_count);
    for (size_t i = 0; i < function().output_count; ++i) {
      DLManagedTensor* managed = nullptr;
      check(vmx_context_take_output(get(), i, &managed));
      outputs.emplace_back(managed);
    }
    return outputs;
  }

  detail::Owned<vmx_context> handle_;
};

/// An output of a session. Copies share it.
class Value {
 public:
  explicit Value(vmx_value* value) : value_(value, vmx_value_free) {}

  const vmx_value& get() const { return *value_; }
  vmx_value_kind kind() const { return get().kind; }
  /// The number of its tensors.
  size_t size() const { return get().count; }
  const DLTensor& operator[](size_t index) const {
    if (index >= size()) throw Error(VMX_INVALID_ARGUMENT, "the value has no tensor " + std::to_string(index));
    return get().tensors[index];
  }
  /// One of its tensors, which keeps the value alive.
  Tensor tensor(size_t index = 0) const {
    struct Holder {
      DLManagedTensor managed;
      std::shared_ptr<const vmx_value> owner;
    };
    auto* holder = new Holder{
        {(*this)[index], nullptr, [](DLManagedTensor* self) { delete static_cast<Holder*>(self->manager_ctx); }},
        value_};
    holder->managed.manager_ctx = holder;
    return Tensor(&holder->managed);
  }

 private:
  std::shared_ptr<const vmx_value> value_;
};

class Session {
 public:
  explicit Session(const std::filesystem::path& path, const Options& options = {}) {
    vmx_session* session = nullptr;
    check(vmx_session_open(path.c_str(), options.get(), &session));
    handle_.reset(session);
  }

  Session(const void* bytes, size_t size, const Options& options = {}) {
    vmx_session* session = nullptr;
    check(vmx_session_open_memory(bytes, size, options.get(), &session));
    handle_.reset(session);
  }

  vmx_session* get() const { return handle_.get(); }
  const vmx_signature& signature() const { return *vmx_session_signature(get()); }
  const vmx_metadata& metadata() const { return *vmx_program_metadata(vmx_session_program(get())); }

  /// Values of any kind, in the signature's order unless there are `names`.
  std::vector<Value> runValues(const std::vector<vmx_value>& inputs, const char* const* names = nullptr,
                               const vmx_run_options* options = nullptr) const {
    std::vector<vmx_value*> results(signature().output_count);
    std::vector<Value> outputs;
    outputs.reserve(results.size());
    check(vmx_session_run(get(), names, inputs.data(), inputs.size(), options, results.data()));
    for (vmx_value* result : results) outputs.emplace_back(result);
    return outputs;
  }

  /// Tensors by name.
  std::vector<Value> run(const std::vector<std::pair<std::string, View>>& inputs) const {
    const Named named(inputs);
    std::vector<vmx_value> values;
    for (const DLTensor& tensor : named.tensors) values.push_back({VMX_VALUE_TENSOR, 1, &tensor});
    return runValues(values, named.names.data());
  }

  Program variant(const std::vector<std::pair<std::string, View>>& inputs) const {
    const Named named(inputs);
    vmx_program* program = nullptr;
    check(vmx_session_variant(get(), named.names.data(), named.tensors.data(), inputs.size(), &program));
    return Program(program);
  }

  void trim() const { check(vmx_session_trim(get())); }

 private:
  struct Named {
    explicit Named(const std::vector<std::pair<std::string, View>>& inputs) {
      for (const auto& [name, view] : inputs) {
        names.push_back(name.c_str());
        tensors.push_back(view.get());
      }
      names.push_back(nullptr);  // so that there is an array
    }

    std::vector<const char*> names;
    std::vector<DLTensor> tensors;
  };

  detail::Owned<vmx_session> handle_;
};

}  // namespace v1
}  // namespace vmx

#endif  // VMX_HPP
