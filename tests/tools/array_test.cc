#include "tools/run/array.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "tests/support/matchers.h"
#include "tools/run/npy.h"
#include "tools/run/small_float.h"

namespace vmx::tools {
namespace {

TEST(SmallFloat, EveryCodeSurvivesARoundTrip) {
  for (size_t number = 0; number < kDTypes.size(); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (!isFloat(dtype) || bitsOf(dtype) > 16) continue;
    for (uint32_t code = 0; code < 1U << bitsOf(dtype); ++code) {
      const double value = decodeSmallFloat(dtype, code);
      const uint32_t back = encodeSmallFloat(dtype, value).value();
      ASSERT_TRUE(std::isnan(value) ? std::isnan(decodeSmallFloat(dtype, back)) : back == code)
          << nameOf(dtype) << " " << code;
    }
  }
}

TEST(SmallFloat, LargestValuesAreThoseOfTheFormats) {
  EXPECT_EQ(decodeSmallFloat(DType::F16, 0x7bff), 65504);
  EXPECT_EQ(decodeSmallFloat(DType::BF16, 0x7f7f), 0x1.fep127);
  EXPECT_EQ(decodeSmallFloat(DType::F8E4M3FN, 0x7e), 448);
  EXPECT_EQ(decodeSmallFloat(DType::F8E4M3FNUZ, 0x7f), 240);
  EXPECT_EQ(decodeSmallFloat(DType::F8E5M2, 0x7b), 57344);
  EXPECT_EQ(decodeSmallFloat(DType::F8E5M2FNUZ, 0x7f), 57344);
  EXPECT_EQ(decodeSmallFloat(DType::F6E2M3, 0x1f), 7.5);
  EXPECT_EQ(decodeSmallFloat(DType::F6E3M2, 0x1f), 28);
  EXPECT_EQ(decodeSmallFloat(DType::F4E2M1, 0x7), 6);
}

TEST(SmallFloat, RoundsTiesToEvenAndRefusesOverflow) {
  EXPECT_EQ(encodeSmallFloat(DType::F16, 2049), encodeSmallFloat(DType::F16, 2048));
  EXPECT_EQ(encodeSmallFloat(DType::F16, 2051), encodeSmallFloat(DType::F16, 2052));
  EXPECT_EQ(encodeSmallFloat(DType::F16, 65520), std::nullopt);
  EXPECT_EQ(encodeSmallFloat(DType::F8E4M3FN, HUGE_VAL), std::nullopt);
}

bool holds(DType dtype, Number value) {
  Array array{dtype};
  array.allocate();
  return array.set(0, value) && array.get(0) == value;
}

TEST(Array, HoldsExactlyTheValuesOfItsType) {
  EXPECT_TRUE(holds(DType::I64, std::numeric_limits<int64_t>::min()));
  EXPECT_TRUE(holds(DType::U64, std::numeric_limits<uint64_t>::max()));
  EXPECT_TRUE(holds(DType::I4, -8));
  EXPECT_FALSE(holds(DType::I4, 8));
  EXPECT_FALSE(holds(DType::U8, -1));
  EXPECT_FALSE(holds(DType::I32, 0.5));
  EXPECT_FALSE(holds(DType::Bool, 2));
  EXPECT_FALSE(holds(DType::F32, 1e39));
}

auto parsing(const std::string& header, size_t dataBytes) {
  const std::string file = std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header +
                           std::string(dataBytes, '\0');
  return [=] { parseNpy(std::as_bytes(std::span(file)), "'x.npy'"); };
}

TEST(Npy, RefusesMalformedHeaders) {
  const auto isRefused = [](const char* text) { return test::failsWith(ErrorKind::InvalidArgument, text); };
  const std::string start = "{'descr': '<f4', 'fortran_order': False, ";
  EXPECT_NO_THROW(parsing(start + "'shape': (2,), }", 8)());
  EXPECT_THAT(parsing(start + "'shape': (2,), }", 7), isRefused("too short for its type, float32[2]"));
  EXPECT_THAT(parsing(start + "'shape': (-2,), }", 8), isRefused("shape is malformed"));
  EXPECT_THAT(parsing(start + "'shape': (4294967296, 4294967296), }", 8), isRefused("has more than"));
  EXPECT_THAT(parsing(start + "}", 8), isRefused("has no 'shape'"));
  EXPECT_THAT(parsing("{'descr': '|O', 'fortran_order': False, 'shape': ()}", 8), isRefused("its dtype '|O'"));
}

}  // namespace
}  // namespace vmx::tools
