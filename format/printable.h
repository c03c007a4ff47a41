#pragma once

#include <string>
#include <string_view>

// Names come from the model and paths from anywhere, so either may hold what a terminal takes for a command. Text is
// made safe where it leaves VMX: in a status, in the log and on the commands' output.
namespace vmx {

/// `text` on one line, with control characters (C0, DEL and C1) and bytes that are not UTF-8 spelled as \n or \x1b.
/// It changes nothing in its own result.
std::string printable(std::string_view text);

/// The same for a message, which may go on over further lines if it indents them by two spaces.
std::string printableMessage(std::string_view text);

}  // namespace vmx
