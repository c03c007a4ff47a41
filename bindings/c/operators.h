#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "bindings/c/vmx.h"
#include "vm/operator.h"

namespace vmx::capi {

/// The operators that an application has registered, as the compiler and the VM need them.
class OperatorSet {
 public:
  void add(const vmx_operator& definition);
  void addPlugin(const std::filesystem::path& path);

  bool isEmpty() const { return operators_.empty(); }
  bool has(std::string_view domain, std::string_view name) const { return find(domain, name) != nullptr; }
  /// Fills in `use.outputs`.
  void inferTypes(fb::ExternalT& use) const;
  /// Null if there is no such operator. Fails if it would give other types than those the model was compiled with.
  std::unique_ptr<ExternalOperator> resolve(const fb::ExternalT& use) const;

 private:
  std::shared_ptr<const vmx_operator> find(std::string_view domain, std::string_view name) const;

  std::map<std::pair<std::string, std::string>, std::shared_ptr<const vmx_operator>> operators_;
};

}  // namespace vmx::capi
