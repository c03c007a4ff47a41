// What Debian's LLVM expects of glibc, and version 2.28 lacks.

#include <stddef.h>
#include <stdint.h>
#include <sys/random.h>

char __libc_single_threaded = 0;

uint32_t arc4random(void) {
  uint32_t bits = 0;
  return getrandom(&bits, sizeof bits, 0) == sizeof bits ? bits : 0;
}

// Only LLVM's timers ask, and they are off.
struct Statistics {
  size_t counts[10];
};
struct Statistics mallinfo2(void) { return (struct Statistics){{0}}; }
