#include "tools/run/npy.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "format/error.h"
#include "format/file.h"
#include "format/lookalike.h"
#include "format/mapping.h"
#include "tools/command.h"

namespace vmx::tools {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// NumPy's own types, by their codes.
constexpr std::array<std::pair<std::string_view, DType>, 12> kCodes = {{
    {"b1", DType::Bool},
    {"i1", DType::I8},
    {"i2", DType::I16},
    {"i4", DType::I32},
    {"i8", DType::I64},
    {"u1", DType::U8},
    {"u2", DType::U16},
    {"u4", DType::U32},
    {"u8", DType::U64},
    {"f2", DType::F16},
    {"f4", DType::F32},
    {"f8", DType::F64},
}};

/// Reads the Python dictionary at the head of a .npy.
class Header {
 public:
  Header(Bytes file, const std::string& name) : name_(name) {
    if (!asText(file).starts_with(kNpyMagic)) {
      const std::optional<std::string_view> lookalike = lookalikeOf(file);
      require(false, fmt::format("it is neither a .npy nor a .npz{}{}", lookalike ? "; " : "", lookalike.value_or("")));
    }
    require(file.size() >= kNpyMagic.size() + 6, "it ends inside its header");
    const auto version = static_cast<int>(file[kNpyMagic.size()]);
    require(version >= 1 && version <= 3, fmt::format("it has the unknown .npy version {}", version));
    const size_t lengthBytes = version == 1 ? 2 : 4;
    uint32_t length = 0;
    std::memcpy(&length, &file[kNpyMagic.size() + 2], lengthBytes);
    const Bytes rest = file.subspan(kNpyMagic.size() + 2 + lengthBytes);
    require(length <= rest.size(), "it ends inside its header");
    text_ = asText(rest.first(length));
    data_ = rest.subspan(length);
  }

  Bytes data() const { return data_; }
  std::string_view descr() const { return trimmed(valueOf("descr", ",}"), " '\""); }
  bool isFortranOrder() const { return trimmed(valueOf("fortran_order", ",}"), " ") == "True"; }

  std::vector<int64_t> shape() const {
    const std::string_view list = trimmed(valueOf("shape", ")"), " (,");
    std::vector<int64_t> sizes;
    if (list.empty()) return sizes;
    for (const std::string& item : splitAtCommas(list)) {
      sizes.push_back(parseNumber<int64_t>(trimmed(item, " L")).value_or(-1));
      require(sizes.back() >= 0, "its shape is malformed");
    }
    return sizes;
  }

  void require(bool condition, std::string_view fault) const {
    if (!condition) throw UserError(ErrorKind::InvalidArgument, "cannot read {}: {}", name_, fault);
  }

 private:
  std::string_view valueOf(std::string_view key, std::string_view terminators) const {
    const size_t colon = text_.find(':', text_.find(key));
    require(colon != std::string_view::npos, fmt::format("its header has no '{}'", key));
    const std::string_view rest = text_.substr(colon + 1);
    return rest.substr(0, rest.find_first_of(terminators));
  }

  const std::string& name_;
  std::string_view text_;
  Bytes data_;
};

void copyFromFortranOrder(Bytes from, Array& to) {
  const size_t width = bytesOf(to.dtype);
  const size_t count = to.count();
  for (size_t source = 0; source < count; ++source) {
    size_t target = 0;
    size_t rest = source;
    for (const int64_t size : to.shape) {
      target = target * size + rest % size;
      rest /= size;
    }
    std::memcpy(&to.bytes[target * width], &from[source * width], width);
  }
}

std::vector<StoredArray> readNpz(const std::filesystem::path& path) {
  const auto require = [&](bool condition) {
    if (!condition)
      throw UserError(ErrorKind::InvalidArgument, "cannot read '{}': it is a damaged .npz", path.string());
  };
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(zip_open(path.c_str(), ZIP_RDONLY, nullptr),
                                                               zip_discard);
  require(archive != nullptr);

  std::vector<StoredArray> arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(zip_fopen_index(archive.get(), index, 0),
                                                                    zip_fclose);
    const char* name = zip_get_name(archive.get(), index, 0);
    require(member != nullptr && name != nullptr);
    // Read to the end, where the checksum is tested, and without trusting the size that the archive claims.
    std::vector<std::byte> bytes;
    std::array<std::byte, 1 << 16> piece;
    while (const zip_int64_t length = zip_fread(member.get(), piece.data(), piece.size())) {
      require(length > 0);
      bytes.insert(bytes.end(), piece.begin(), piece.begin() + length);
    }
    std::string_view key = name;
    if (key.ends_with("/data.pkl")) {
      throw UserError(ErrorKind::InvalidArgument,
                      "cannot read '{}': it is a PyTorch file; save the tensor with numpy.save", path.string());
    }
    if (key.ends_with(".npy")) key.remove_suffix(4);
    arrays.push_back(parseNpy(bytes, fmt::format("'{}' in '{}'", key, path.string())));
    arrays.back().key = key;
  }
  return arrays;
}

}  // namespace

Array StoredArray::interpretedAs(DType wanted) && {
  if (isOpaque && bytesOf(wanted) == bytesOf(array.dtype)) array.dtype = wanted;
  return std::move(array);
}

StoredArray parseNpy(Bytes bytes, const std::string& name) {
  const Header header(bytes, name);
  const std::string_view descr = header.descr();
  std::string code(trimmed(descr, "<>|="));
  StoredArray stored{.isOpaque = code == "V1" || code == "V2" || code == "f1"};
  if (stored.isOpaque) code[0] = 'u';
  const auto* known = std::ranges::find(kCodes, code, &std::pair<std::string_view, DType>::first);
  header.require(known != kCodes.end(), fmt::format("its dtype '{}' is not a bool, an integer or a float", descr));

  Array& array = stored.array = {known->second, header.shape()};
  const size_t width = bytesOf(array.dtype);
  header.require(header.data().size() >= array.count() * width,
                 fmt::format("it is too short for its type, {}", array.describe()));
  array.allocate();
  if (header.isFortranOrder()) {
    copyFromFortranOrder(header.data(), array);
  } else {
    std::ranges::copy(header.data().first(array.bytes.size()), array.bytes.begin());
  }
  for (size_t at = 0; descr.starts_with('>') && at < array.bytes.size(); at += width) {
    std::ranges::reverse(std::span(array.bytes).subspan(at, width));
  }
  return stored;
}

std::vector<StoredArray> readArrays(const std::filesystem::path& path) {
  const Mapping file = Mapping::ofFile(path);
  if (asText(file.bytes()).starts_with("PK")) return readNpz(path);
  std::vector<StoredArray> arrays;
  arrays.push_back(parseNpy(file.bytes(), fmt::format("'{}'", path.string())));
  return arrays;
}

void writeNpy(const std::filesystem::path& path, const Array& array) {
  const auto* known = std::ranges::find(kCodes, array.dtype, &std::pair<std::string_view, DType>::second);
  const std::string code = known != kCodes.end() ? std::string(known->first) : fmt::format("V{}", bytesOf(array.dtype));
  std::string text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{})}}", code,
                                 fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  constexpr size_t kPrefixBytes = kNpyMagic.size() + 4;
  text.resize(roundUp(kPrefixBytes + text.size() + 1, 64) - kPrefixBytes, ' ');
  text.back() = '\n';
  const std::array<uint16_t, 2> versionAndLength = {1, static_cast<uint16_t>(text.size())};
  writeFile(path, std::array<Bytes, 4>{std::as_bytes(std::span(kNpyMagic)), std::as_bytes(std::span(versionAndLength)),
                                       std::as_bytes(std::span(text)), array.bytes});
}

}  // namespace vmx::tools
