#pragma once

#include <cstdint>

// The instruction set. The encoder, the verifier, the disassembler and docs/instructions.md derive from this table.
// An instruction is a 32-bit opcode followed by one word for each operand; a list is its length and then its items.
// Opcodes are numbered by position, so new ones go at the end.
//
// An operand is written `name:kind`, and `name:kind*` is a list:
//   i  integer register, read       I  integer register, written     n  plain number
//   b  buffer register, read        B  buffer register, written      r  region
//   p  input of the function        o  output of the function        l  position in the code
//   k  kernel                       s  launch site                   m  message           x  external operator
//
// clang-format off
#define VMX_OPCODES(X) \
  X(Return,  "return",  "",                         "Ends the run. Every output must have been made.") \
  X(Jump,    "jump",    "to:l",                     "Goes on at `to`.") \
  X(Unless,  "unless",  "test:i to:l",              "Goes on at `to` if `test` is 0.") \
  X(Move,    "move",    "d:I a:i",                  "`d = a`") \
  X(Add,     "add",     "d:I a:i b:i",              "`d = a + b`; an overflow fails the run.") \
  X(Sub,     "sub",     "d:I a:i b:i",              "`d = a - b`; an overflow fails the run.") \
  X(Mul,     "mul",     "d:I a:i b:i",              "`d = a * b`; an overflow fails the run.") \
  X(Div,     "div",     "d:I a:i b:i",              "`d = floor(a / b)`, or 0 if `b` is 0; an overflow fails the run.") \
  X(Min,     "min",     "d:I a:i b:i",              "`d = min(a, b)`") \
  X(Max,     "max",     "d:I a:i b:i",              "`d = max(a, b)`") \
  X(Less,    "less",    "d:I a:i b:i",              "`d` is 1 if `a < b`, else 0.") \
  X(Equal,   "equal",   "d:I a:i b:i",              "`d` is 1 if `a = b`, else 0.") \
  X(Select,  "select",  "d:I test:i a:i b:i",       "`d` is `b` if `test` is 0, else `a`.") \
  X(Threads, "threads", "d:I",                      "`d` is the number of threads that the context runs kernels on; on CUDA, of multiprocessors.") \
  X(Seed,    "seed",    "d:I",                      "`d` is the next value of the context's random stream.") \
  X(Size,    "size",    "d:I input:p axis:n",       "Binds `d` to the size of an input's axis.") \
  X(Match,   "match",   "input:p axis:n size:i why:m", "Fails unless an input's axis has `size`. The message gets both sizes, the input's first.") \
  X(Check,   "check",   "test:i why:m values:i*",   "Fails with the message and its values if `test` is 0.") \
  X(Read,    "read",    "d:I from:b index:n",       "`d` is an element of an int64 tensor.") \
  X(Input,   "input",   "d:B input:p",              "`d` points to an input's elements, in row-major order.") \
  X(Output,  "output",  "d:B output:o rank:i sizes:i*", "Gives an output the last `rank` of `sizes`; `d` points to the caller's memory for it, or to new memory.") \
  X(Arena,   "arena",   "d:B region:r bytes:i",     "Makes a region at least `bytes` long, dropping its contents; `d` points to it.") \
  X(Grow,    "grow",    "d:B region:r bytes:i",     "Like `arena`, but keeps the contents.") \
  X(Swap,    "swap",    "a:r b:r",                  "Exchanges the memory of two regions.") \
  X(View,    "view",    "d:B base:b offset:i",      "`d` points `offset` bytes past `base`.") \
  X(Launch,  "launch",  "kernel:k site:s work:i scratch:i flops:i bytes:i buffers:b* integers:i*", "Runs the work items 0 to `work` of a kernel, with `scratch` bytes for each thread. `flops` and `bytes` estimate its cost.") \
  X(Infer,   "infer",   "operator:x inputs:b* sizes:i* results:I*", "Calls an external shape function on inputs whose sizes follow one another in `sizes`, and binds its results' sizes.") \
  X(Invoke,  "invoke",  "operator:x buffers:b* sizes:i*", "Calls an external kernel. Both lists hold the inputs and then the outputs.") \
  X(Host,    "host",    "d:B region:r bytes:i",     "Like `arena`, but in the host's memory, for the external operators of a CUDA function.") \
  X(Fetch,   "fetch",   "site:s to:b from:b bytes:i", "Copies from the device to the host.") \
  X(Send,    "send",    "site:s to:b from:b bytes:i", "Copies from the host to the device.") \
  X(Gemm,    "gemm",    "done:I site:s wanted:i buffers:b* shape:i*", "Unless `wanted` is 0, offers a matmul of the buffers a, b, c and perhaps a bias and an addend to the device's library. `done` is 1 if it took it, else 0.") \
  X(Lanes,   "lanes",   "d:I",                      "`d` is the number of float32 in the CPU's widest vector.") \
  X(Cache,   "cache",   "d:I",                      "`d` is the size in bytes of one core's second-level cache.") \
  X(Dot,     "dot",     "d:I",                      "`d` is how many products of integers the CPU sums exactly in one step: 8 with i8mm, 4 with VNNI or `sdot`, else 2.") \
  X(Extend,  "extend",  "capacity:I axis:n kept:i length:i inputs:p* outputs:o* results:B*", "Makes each output, shaped like its input but `length` long on `axis`, with the input's first `kept` positions. `results` point to them, and on that axis have room for `capacity`.") \
  X(Slide,   "slide",   "capacity:I axis:n kept:i length:i inputs:p* outputs:o* results:B* dropped:i", "Like `extend`, on the CPU, but the outputs leave out the first `dropped` positions of the results.") \
  X(Renew,   "renew",   "d:B input:p output:o length:i row:i positions:b count:i", "Makes the output, on the CPU, with the input's shape and elements. These are runs of `length` rows of `row` bytes. Later launches change only the rows at the `count` int64 `positions`.") \
  X(Streams, "streams", "d:I",                      "`d` is the number of pages that one core best reads side by side.")
// clang-format on

namespace vmx {

enum class Opcode : uint32_t {
#define VMX_ENUMERATOR(id, mnemonic, operands, meaning) id,
  VMX_OPCODES(VMX_ENUMERATOR)
#undef VMX_ENUMERATOR
};

}  // namespace vmx
