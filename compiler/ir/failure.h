#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include "compiler/shape/message.h"

namespace vmx::compiler {

/// A UserError that keeps its sizes apart, so that it can become a run-time check that shows their values.
class Failure : public UserError {
 public:
  Failure(ErrorKind kind, const Message& message) : UserError(kind, "{}", message.toString()), message_(message) {
    // A check evaluates its values even when it passes, and only a plain symbol cannot overflow.
    spellOut([](Dim value) { return value.kind() != DimKind::Symbol; });
  }

  const Message& message() const { return message_; }
  /// For symbols that go out of reach: the message shows their names instead of their values.
  void forget(std::span<const Dim> symbols) {
    spellOut([&](Dim value) { return std::ranges::find(symbols, value) != symbols.end(); });
  }

 private:
  void spellOut(const std::function<bool(Dim)>& becomesText) {
    const Message old = std::exchange(message_, {});
    for (size_t i = 0; i < old.values.size(); ++i) {
      const Dim value = old.values[i];
      message_.append(old.parts[i]);
      message_.append(becomesText(value) ? Message("{}", toString(value)) : Message("{}", value));
    }
    message_.append(old.parts.back());
  }

  Message message_;
};

}  // namespace vmx::compiler
