#include "vm/cuda/strided_copy.h"

#include "format/error.h"

namespace vmx::cuda {

std::string StridedCopy::ptx() {
  std::string text = fmt::format(".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry {}(\n", kName);
  text += ".param .u64 to, .param .u64 from, .param .u64 units, .param .u64 unitBytes";
  for (int axis = 0; axis <= kMaxRank; ++axis) {
    text += fmt::format(",\n.param .u64 size{0}, .param .u64 to{0}, .param .u64 from{0}", axis);
  }
  // %rd0 is what is left of the thread's index, %rd1 the destination and %rd2 the source.
  text += R"()
{
.reg .pred %p<1>;
.reg .b16 %rs<1>;
.reg .b32 %r<3>;
.reg .b64 %rd<6>;
mov.u32 %r0, %ctaid.x;
mov.u32 %r1, %ntid.x;
mov.u32 %r2, %tid.x;
mul.wide.u32 %rd0, %r0, %r1;
cvt.u64.u32 %rd3, %r2;
add.s64 %rd0, %rd0, %rd3;
ld.param.u64 %rd3, [units];
setp.ge.u64 %p0, %rd0, %rd3;
@%p0 bra $L_done;
ld.param.u64 %rd1, [to];
ld.param.u64 %rd2, [from];
)";
  for (int axis = 0; axis <= kMaxRank; ++axis) {
    text += fmt::format(R"(setp.eq.u64 %p0, %rd0, 0;
@%p0 bra $L_copy;
ld.param.u64 %rd3, [size{0}];
rem.u64 %rd4, %rd0, %rd3;
div.u64 %rd0, %rd0, %rd3;
ld.param.u64 %rd5, [to{0}];
mad.lo.s64 %rd1, %rd4, %rd5, %rd1;
ld.param.u64 %rd5, [from{0}];
mad.lo.s64 %rd2, %rd4, %rd5, %rd2;
)",
                        axis);
  }
  text += "$L_copy:\nld.param.u64 %rd3, [unitBytes];\n";
  const auto move = [&](int bytes, const char* type, const char* value) {
    text +=
        fmt::format("setp.eq.u64 %p0, %rd3, {0};\n@%p0 ld.global.{1} {2}, [%rd2];\n@%p0 st.global.{1} [%rd1], {2};\n",
                    bytes, type, value);
  };
  move(16, "v2.u64", "{%rd4, %rd5}");
  move(8, "u64", "%rd4");
  move(4, "u32", "%r0");
  move(2, "u16", "%rs0");
  move(1, "u8", "%rs0");
  return text + "$L_done:\nret;\n}\n";
}

StridedCopy::StridedCopy(std::byte* destination, const std::byte* source, std::span<const Axis> layout,
                         int64_t elementBytes)
    : to(reinterpret_cast<int64_t>(destination)), from(reinterpret_cast<int64_t>(source)) {
  VMX_ASSERT(layout.size() < axes.size());
  axes[0] = {elementBytes, 1, 1};
  size_t last = 0;
  int64_t offsets = to | from | 16;  // its lowest bit is the alignment that they all have
  for (size_t i = layout.size(); i-- > 0;) {
    const Axis& axis = layout[i];
    if (axis.size == 1) continue;
    Axis& inner = axes[last];
    if (axis.toStride == inner.size * inner.toStride && axis.fromStride == inner.size * inner.fromStride) {
      inner.size *= axis.size;
    } else {
      axes[++last] = axis;
      offsets |= axis.toStride | axis.fromStride;
    }
  }
  offsets |= axes[0].size;
  unitBytes = offsets & -offsets;
  axes[0] = {axes[0].size / unitBytes, unitBytes, unitBytes};
  for (size_t axis = 0; axis <= last; ++axis) units *= axes[axis].size;
}

}  // namespace vmx::cuda
