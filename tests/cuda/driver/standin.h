#pragma once

#include <cstdint>

// A stand-in for libcuda.so.1 and libcublasLt.so that runs PTX on the CPU, for tests. Besides their functions it
// exports these. A report of what it refuses or finds goes to stderr; one from a kernel or a copy also fails every
// later call. With STANDIN_TRACE set, it prints each call and launch there too.

#define STANDIN_EXPORT extern "C" __attribute__((visibility("default")))

/// How often the function of that name has been called. Or one of: kernels and matrix_products, which count what has
/// run; most_blocks, of one launch; loading_threads, which have loaded a module; machine_code, the capability of the
/// last such module; live_allocations, live_bytes, live_host_allocations, live_modules, live_streams, live_events,
/// live_graphs and live_graph_execs.
STANDIN_EXPORT int64_t standinCounter(const char* name);

/// Sets driver_version, device_count, major, minor, processors, compute_mode, memory (bytes), branch_limit (for a
/// block), declines_gemms, takes_machine_code (which then loads, but cannot run) or the seed of the order of blocks and
/// streams. Each starts as the environment's STANDIN_DRIVER_VERSION and so on, if that is set.
STANDIN_EXPORT void standinSet(const char* name, int64_t value);

/// Has one call of the function `name`, or of any if it is "*", return `result` after `successes` more have passed.
STANDIN_EXPORT void standinFailCall(const char* name, int64_t successes, int result);

/// Empty if there is none. Valid until the next call.
STANDIN_EXPORT const char* standinLastReport();

/// Forgets settings, counts, reports, faults and pending work. Memory and handles stay valid.
STANDIN_EXPORT void standinReset();
