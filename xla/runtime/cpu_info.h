// What the processor can do, and how much of it this process may use.

#ifndef XLA_RUNTIME_CPU_INFO_H_
#define XLA_RUNTIME_CPU_INFO_H_

#include <optional>
#include <string>

#include "xla/flags/flags.h"

namespace xla {

// The host's best instruction set. None on a processor that is not x86-64.
std::optional<Isa> HostIsa();

// The same, capped by --xla_cpu_max_isa.
std::optional<Isa> EffectiveIsa();

// The processors in this thread's affinity mask, capped by the cgroup quota.
int UsableCpuCount();

// The same, capped by OMP_NUM_THREADS as it was when this library was loaded.
// Dask sets that variable in the client's process too, to start its workers.
int DefaultThreadCount();

// The first number of a list such as "4,2". None unless it is positive.
std::optional<int> ParseThreadLimit(const char* text);

// The tightest quota, rounded up to whole processors, of the cgroups (version 1
// or 2) that the file `membership` lists and of their ancestors under `mount`.
std::optional<int> CgroupCpuQuota(
    const std::string& membership = "/proc/self/cgroup",
    const std::string& mount = "/sys/fs/cgroup");

}  // namespace xla

#endif  // XLA_RUNTIME_CPU_INFO_H_
