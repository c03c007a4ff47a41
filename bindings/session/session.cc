#include "bindings/session/session.h"

#include <algorithm>
#include <thread>

#include "bindings/c/compiler.h"
#include "bindings/c/dlpack_types.h"
#include "bindings/c/status.h"
#include "bindings/session/compile_cache.h"
#include "format/disassembler.h"
#include "vm/fork_guard.h"

namespace vmx::capi {
namespace {

/// ONNX Runtime takes any rank where a model declares a scalar, which some exporters write for an unknown one.
bool takesAnyRank(const ValueLayout& input) { return input.kind == VMX_VALUE_TENSOR && input.rank == 0; }

}  // namespace

Session::Session(const ModelSource& source, const vmx_options& options) : options_(options) {
  std::shared_ptr<const Program> program;
  if (source.bytes ? hasMagic(*source.bytes) : isExecutable(source.path)) {
    program = source.bytes ? std::make_shared<const Program>(*source.bytes, options.forLoading())
                           : std::make_shared<const Program>(source.path, options.forLoading());
  } else {
    options_.readEnvironment();
    options_.compile.defersRanks = true;
    program = loadThroughCache(source_.emplace(source), options_, false);
  }
  first_ = std::make_unique<Variant>(std::move(program), Variant::Settings{options_, seeds_}, nullptr);
  if (source_ && mayNeedVariants()) {
    source_->keep();
  } else {
    source_.reset();
  }
}

bool Session::mayNeedVariants() const {
  const Signature& signature = first_->signature();
  if (signature.get().initializer_count > 0 || std::ranges::any_of(signature.inputs(), takesAnyRank)) return true;
  return std::ranges::any_of(first_->program().described->program()->executable().messages, [](const auto& message) {
    return message->parts.back().ends_with(kIgnoreDimNamesHint) || message->parts.back().ends_with(kExactReshapeHint);
  });
}

std::span<const vmx_value> Session::inOrder(const char* const* names, std::span<const vmx_value> inputs,
                                            std::vector<vmx_value>& storage) const {
  const Signature& signature = first_->signature();
  const auto required = [&] { return listNames(std::span(signature.get().inputs, signature.get().input_count)); };
  if (names == nullptr) {
    if (inputs.size() >= signature.get().input_count && inputs.size() <= signature.inputs().size()) return inputs;
    throw UserError(ErrorKind::InvalidArgument, "the model has the inputs {}, but the call has {}", required(),
                    inputs.size());
  }
  storage.resize(signature.inputs().size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueLayout* input = signature.findInput(capi::required(names[i], "names[i]"));
    if (input == nullptr)
      throw UserError(ErrorKind::InvalidArgument, "the model has no input '{}'; it has {}", names[i], required());
    vmx_value& slot = storage[input - signature.inputs().data()];
    if (slot.kind != VMX_VALUE_NONE) throw UserError(ErrorKind::InvalidArgument, "input '{}' is given twice", names[i]);
    slot = inputs[i];
  }
  return storage;
}

void Session::noteInput(size_t place, const DLTensor& tensor, Key& key) const {
  const ValueLayout& input = first_->signature().inputs()[place];
  const bool isInitializer = place >= first_->signature().get().input_count;
  if (isInitializer && !source_) {
    throw UserError(ErrorKind::InvalidArgument,
                    "'{}' is an initializer, which a .vmx holds as a constant; load the ONNX model to override it",
                    input.name);
  }
  if (isInitializer) key.overridden.insert(place);
  const bool hasOtherRank = takesAnyRank(input) && (tensor.ndim > 0 || !input.has_shape);
  // An initializer's declaration may lack the shape that its value has.
  const bool mayLackShape = isInitializer && !first_->function().initializers[input.firstTensor]->declares_shape;
  if (source_ && (hasOtherRank || mayLackShape) && tensor.ndim >= 0 && tensor.ndim <= VMX_MAX_RANK)
    key.ranks[place] = tensor.ndim;
}

Session::Key Session::keyFor(std::span<const vmx_value> inputs) const {
  Key key;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].kind == VMX_VALUE_TENSOR && inputs[i].count == 1)
      noteInput(i, *required(inputs[i].tensors, "tensors"), key);
  }
  return key;
}

void Session::withVariant(Key key, const vmx_run_options& options, const auto& attempt) {
  std::optional<UserError> firstFailure;
  while (true) {
    try {
      if (key == Key()) return attempt(*first_);
      return attempt(*variantFor(key, options));
    } catch (const UserError& error) {
      const std::string_view message = error.what();
      bool* remedy = message.ends_with(kIgnoreDimNamesHint) ? &key.ignoresDimNames
                     : message.ends_with(kExactReshapeHint) ? &key.reshapesExactly
                                                            : nullptr;
      if (source_ && remedy != nullptr && !std::exchange(*remedy, true)) {
        if (!firstFailure && remedy == &key.ignoresDimNames) firstFailure = error;
        continue;
      }
      // The sizes do not fit without their names either, and the names tell best what is wrong.
      if (firstFailure && (error.kind() == ErrorKind::InvalidArgument || error.kind() == ErrorKind::InvalidModel))
        throw UserError(*firstFailure);
      throw;
    }
  }
}

std::shared_ptr<Variant> Session::variantFor(const Key& key, const vmx_run_options& options) {
  // One thread compiles at a time. It calls the application, so it holds no lock, and the others wait by turns.
  while (true) {
    {
      const ForkSafeLock lock(mutex_);
      if (const auto found = std::ranges::find(others_, key, &decltype(others_)::value_type::first);
          found != others_.end()) {
        std::rotate(found, found + 1, others_.end());
        return others_.back().second;
      }
      if (std::exchange(compilingIn_, forkGeneration()) != forkGeneration()) break;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    if (options.poll != nullptr && options.poll(options.user))
      throw UserError(ErrorKind::Cancelled, "the run was cancelled");
  }
  const auto finish = [](Session* self) {
    const ForkSafeLock lock(self->mutex_);
    self->compilingIn_.reset();
  };
  const std::unique_ptr<Session, decltype(finish)> compiling(this, finish);
  std::shared_ptr<Variant> variant = compileVariant(key);
  std::shared_ptr<Variant> evicted;  // outlives the lock
  const ForkSafeLock lock(mutex_);
  if (others_.size() == kMostVariants) {
    evicted = std::move(others_.front().second);
    others_.erase(others_.begin());
  }
  others_.emplace_back(key, variant);
  return variant;
}

std::shared_ptr<Variant> Session::compileVariant(const Key& key) {
  VMX_ASSERT(source_);
  const std::vector<ValueLayout>& inputs = first_->signature().inputs();
  vmx_options options = options_;
  for (const auto& [place, rank] : key.ranks)
    options.compile.shapes[inputs[place].name] = std::vector<std::string>(rank, "?");
  for (const size_t place : key.overridden) options.compile.overridden.insert(inputs[place].name);
  options.compile.ignoreDimNames |= key.ignoresDimNames;
  options.compile.exactReshape |= key.reshapesExactly;
  return std::make_shared<Variant>(loadThroughCache(*source_, options, true), Variant::Settings{options_, seeds_},
                                   &first_->signature());
}

void Session::run(const char* const* names, std::span<const vmx_value> inputs, const vmx_run_options& options,
                  std::span<vmx_value*> outputs) {
  std::vector<vmx_value> storage;
  inputs = inOrder(names, inputs, storage);
  withVariant(keyFor(inputs), options, [&](Variant& variant) { variant.run(inputs, options, outputs); });
}

size_t Session::dryRun(const char* const* names, std::span<const vmx_value> inputs, vmx_value*& shapes) {
  std::vector<vmx_value> storage;
  inputs = inOrder(names, inputs, storage);
  size_t arenaBytes = 0;
  withVariant(keyFor(inputs), {}, [&](Variant& variant) { arenaBytes = variant.dryRun(inputs, shapes); });
  return arenaBytes;
}

vmx_program Session::programFor(const char* const* names, std::span<const DLTensor> inputs) {
  const Signature& signature = first_->signature();
  Key key;
  std::map<std::string_view, const DLTensor*> byName;
  for (size_t i = 0; i < inputs.size(); ++i) {
    byName[required(required(names, "names")[i], "names[i]")] = &inputs[i];
    if (const ValueLayout* input = signature.findInput(names[i]))
      noteInput(input - signature.inputs().data(), inputs[i], key);
  }
  std::optional<vmx_program> program;
  try {
    withVariant(key, {}, [&](Variant& variant) {
      program = variant.program();
      std::vector<TensorView> views;
      for (const auto& input : variant.function().inputs) {
        if (!source_ || !byName.contains(input->name)) return;
        views.push_back(viewOf(*byName[input->name], program->described->device(), input->name.c_str()));
      }
      variant.check(views);
    });
  } catch (const UserError& error) {
    // A dry run also stops at what a real one gets past, which will tell of any other mistake.
    if (!program || error.kind() == ErrorKind::Cancelled ||
        std::string_view(error.what()).ends_with(kIgnoreDimNamesHint))
      throw;
  }
  VMX_ASSERT(program);
  return *program;
}

void Session::trim() {
  first_->trim();
  const auto variants = [&] {
    const ForkSafeLock lock(mutex_);
    return others_;
  }();
  for (const auto& [key, variant] : variants) variant->trim();
}

}  // namespace vmx::capi
