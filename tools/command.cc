#include "tools/command.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "format/byte_size.h"
#include "format/environment.h"
#include "format/error.h"
#include "format/file.h"

namespace vmx::tools {

Command::Command(const std::string& name, const std::string& description, const std::string& examples)
    : app_(std::make_unique<CLI::App>(description, name)) {
  app_->footer("Examples:\n" + examples + "\nExit status: 0 for success, 1 for a failure, 2 for a wrong call.");
  app_->set_version_flag("--version", name + " " VMX_VERSION, "Print the version and exit");
  app_->get_formatter()->column_width(28);
}

Command::~Command() { vmx_status_free(vmx_set_log_callback(VMX_LOG_WARNING, nullptr, nullptr)); }

void Command::addModel(std::string& path, const std::string& help) {
  app_->add_option("MODEL", path, help)->required()->option_text(" ");
}

void Command::addShapes(std::vector<std::string>& shapes) {
  add("--shape", "NAME=A,B,3", shapes,
      "An input's shape, in place of the one that an ONNX model\ndeclares or lacks; may be repeated");
}

void Command::addPrecision(std::string& precision) {
  app_->add_option("--precision", precision,
                   "What products may round float32 operands to: fp32,\ntf32 (the default), f16 or bf16. The CPU "
                   "rounds only for bf16")
      ->option_text("P");
}

void Command::addModels(std::vector<std::string>& paths, const std::string& help) {
  // The callback gets the words as they are, where a vector would take one in brackets for a list.
  const auto keep = [&paths](const CLI::results_t& words) {
    paths = words;
    return true;
  };
  constexpr int kMostModels = 256;
  app_->add_option("MODEL", keep, help)->expected(1, kMostModels)->allow_extra_args()->required()->option_text(" ");
}

void Command::add(const std::string& name, bool& flag, const std::string& help) { app_->add_flag(name, flag, help); }

template <typename T>
void Command::add(const std::string& name, const std::string& placeholder, T& value, const std::string& help) {
  if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    // Each use takes one value, so that the option does not swallow the model's path.
    const auto append = [&value](const std::string& text) { value.push_back(text); };
    app_->add_option_function<std::string>(name, append, help)->trigger_on_parse()->option_text(placeholder);
  } else {
    app_->add_option(name, value, help)->option_text(placeholder);
  }
}

template void Command::add(const std::string&, const std::string&, std::string&, const std::string&);
template void Command::add(const std::string&, const std::string&, int&, const std::string&);
template void Command::add(const std::string&, const std::string&, double&, const std::string&);
template void Command::add(const std::string&, const std::string&, std::vector<std::string>&, const std::string&);

void Command::showWarnings() {
  if (!wordInEnvironment("VMX_LOG").empty()) return;
  const auto show = [](void* app, vmx_log_level, const char* message) {
    const char* eraseProgress = isatty(STDERR_FILENO) != 0 ? "\r\x1b[K" : "";
    std::fprintf(stderr, "%s%s: warning: %s\n", eraseProgress, static_cast<CLI::App*>(app)->get_name().c_str(),
                 message);
  };
  check(vmx_set_log_callback(VMX_LOG_WARNING, show, app_.get()));
}

int Command::main(int argc, char** argv, const std::function<int()>& body) {
  const auto fail = [&](int status, std::string_view message) {
    std::fflush(stdout);
    std::fputs(fmt::format("{}: error: {}\n", app_->get_name(), printableMessage(message)).c_str(), stderr);
    return status;
  };
  // Past a limit on file size a write then fails, and its temporary file is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    app_->parse(argc, argv);
    showWarnings();
    const int status = body();
    return std::fflush(stdout) == 0 ? status : fail(1, "cannot write to standard output: " + systemError());
  } catch (const CLI::Success& request) {
    return app_->exit(request);
  } catch (const CLI::ParseError& error) {
    return fail(2, fmt::format("{}; see {} --help", error.what(), app_->get_name()));
  } catch (const UsageError& error) {
    return fail(2, error.what());
  } catch (const std::bad_alloc&) {
    return fail(1, "out of memory");
  } catch (const std::exception& error) {
    return fail(1, error.what());
  }
}

ProgressLine::ProgressLine(Options& options) {
  if (isatty(STDERR_FILENO) == 0) return;
  const auto show = [](void* self, const char* stage, double done) {
    constexpr int kWidth = 20;
    const int filled = static_cast<int>(std::clamp(done, 0.0, 1.0) * kWidth);
    std::fputs(fmt::format("\r[{:<{}}] {:3.0f}% {}\x1b[K", std::string(filled, '#'), kWidth, done * 100, stage).c_str(),
               stderr);
    static_cast<ProgressLine*>(self)->isShown_ = true;
    return false;
  };
  options.setProgress(show, this);
}

ProgressLine::~ProgressLine() {
  if (isShown_) std::fputs("\r\x1b[K", stderr);
}

std::string_view trimmed(std::string_view text, std::string_view padding) {
  text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
  return text.substr(0, text.find_last_not_of(padding) + 1);
}

std::vector<std::string> splitAtCommas(std::string_view text) {
  std::vector<std::string> items;
  for (size_t start = 0; start <= text.size();) {
    const std::string_view item = text.substr(start, text.find(',', start) - start);
    items.emplace_back(trimmed(item, " "));
    start += item.size() + 1;
  }
  return items;
}

std::map<std::string, SizeRange> parseDims(const std::vector<std::string>& texts) {
  std::map<std::string, SizeRange> dims;
  for (const std::string& text : texts) {
    const size_t equals = text.rfind('=');  // a name may hold any character
    const std::string_view sizes = std::string_view(text).substr(equals + 1);
    const size_t dots = sizes.find("..");
    const std::optional<int64_t> min = parseNumber<int64_t>(sizes.substr(0, dots));
    const std::optional<int64_t> max = dots == std::string::npos ? min : parseNumber<int64_t>(sizes.substr(dots + 2));
    if (equals == std::string::npos || equals == 0 || !min || !max || *min < 0 || *min > *max) {
      throw UsageError("--dim '{}' is not NAME=N or NAME=LO..HI, with 0 <= LO <= HI", text);
    }
    if (!dims.try_emplace(text.substr(0, equals), SizeRange{*min, *max}).second) {
      throw UsageError("--dim names '{}' twice", text.substr(0, equals));
    }
  }
  return dims;
}

void useShapes(Options& options, const std::vector<std::string>& texts) {
  for (const std::string& text : texts) {
    const size_t equals = text.rfind('=');
    if (equals == std::string::npos || equals == 0) throw UsageError("--shape '{}' is not NAME=SIZE,SIZE,...", text);
    const std::string_view sizes = trimmed(std::string_view(text).substr(equals + 1), " []()");
    try {
      options.setShape(text.substr(0, equals), sizes.empty() ? std::vector<std::string>() : splitAtCommas(sizes));
    } catch (const Error& error) {
      throw UsageError("--shape: {}", error.what());
    }
  }
}

void usePrecision(Options& options, const std::string& precision) {
  try {
    if (!precision.empty()) options.setPrecision(precision);
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  }
}

uint64_t parseMebibytes(std::string_view flag, std::string_view text) {
  constexpr double kMebibyte = 1 << 20;
  const std::optional<double> size = text.empty() ? 0 : parseByteSize(text, kMebibyte);
  if (!size) throw UsageError("{} is '{}', but must be a number of MiB or a size such as 512M or 8G", flag, text);
  const double bytes = *size;
  if (!(bytes >= 0) || bytes > 1e9 * kMebibyte) throw UsageError("{} must be from 0 to 1e9 MiB", flag);
  return static_cast<uint64_t>(std::ceil(bytes));
}

void createFolder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw UserError(ErrorKind::Io, "cannot create the folder '{}': {}", path.string(), error.message());
}

std::string describeBytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

}  // namespace vmx::tools
