#include "format/file.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <random>
#include <system_error>
#include <vector>

#include "format/blocked_signals.h"
#include "format/error.h"

namespace vmx {
namespace {

// Long writes let the page cache take huge pages, which a later mapping of the file then uses.
bool writeAll(int descriptor, std::span<iovec> rest) {
  while (!rest.empty()) {
    const ssize_t written = writev(descriptor, rest.data(), static_cast<int>(std::min<size_t>(rest.size(), IOV_MAX)));
    if (written < 0 && errno != EINTR) return false;
    for (size_t left = std::max<ssize_t>(written, 0); left > 0;) {
      iovec& first = rest.front();
      const size_t step = std::min(left, first.iov_len);
      first = {static_cast<std::byte*>(first.iov_base) + step, first.iov_len - step};
      left -= step;
      if (first.iov_len == 0) rest = rest.subspan(1);
    }
  }
  return true;
}

}  // namespace

std::string systemError() { return std::generic_category().message(errno); }

bool Descriptor::close() { return number_ < 0 || ::close(std::exchange(number_, -1)) == 0; }

void writeFile(const std::filesystem::path& path, std::span<const Bytes> pieces) {
  std::error_code ignored;
  const std::filesystem::file_status status = std::filesystem::status(path, ignored);
  if (exists(status) && !is_regular_file(status)) {
    throw UserError(ErrorKind::Io, "cannot write '{}': it exists and is not a regular file", path.string());
  }
  std::vector<iovec> vectors;
  for (const Bytes piece : pieces) {
    if (!piece.empty()) vectors.push_back({const_cast<std::byte*>(piece.data()), piece.size()});
  }

  const BlockedSignals blocked;  // so that Ctrl-C cannot leave the temporary file behind
  const std::filesystem::path temporary = path.parent_path() / fmt::format(".vmx-{:08x}.tmp", std::random_device()());
  Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.number() < 0) throw UserError(ErrorKind::Io, "cannot write '{}': {}", path.string(), systemError());
  if (!writeAll(file.number(), vectors) || !file.close() || std::rename(temporary.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    unlink(temporary.c_str());
    throw UserError(ErrorKind::Io, "cannot write '{}': {}", path.string(), std::generic_category().message(cause));
  }
}

}  // namespace vmx
