#include "xla/runtime/cpu_info.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

namespace xla {
namespace {

std::optional<Isa> DetectIsa() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
    return Isa::kSse42;
  }
  const bool avx512 =
      __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return avx512 ? Isa::kAvx512 : Isa::kAvx2;
#else
  return std::nullopt;
#endif
}

// A missing file, "max" and -1 all mean that there is no quota.
std::optional<int> QuotaOf(const std::string& folder) {
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota + period - 1) / period;
}

const std::optional<int> kThreadLimit =
    ParseThreadLimit(std::getenv("OMP_NUM_THREADS"));

}  // namespace

std::optional<Isa> HostIsa() {
  static const std::optional<Isa> host = DetectIsa();
  return host;
}

std::optional<Isa> EffectiveIsa() {
  const std::optional<Isa> host = HostIsa();
  if (!host) return std::nullopt;
  return std::min(*host, GetFlags().xla_cpu_max_isa);
}

std::optional<int> CgroupCpuQuota(const std::string& membership,
                                  const std::string& mount) {
  std::optional<int> tightest;
  std::ifstream file(membership);
  std::string id, controllers, path;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    const bool version2 = controllers.empty();
    if (!version2 &&
        ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    const std::string root = version2 ? mount : mount + "/cpu";
    for (path += '/'; path.rfind('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      const std::optional<int> quota = QuotaOf(root + path);
      if (quota && (!tightest || quota < tightest)) tightest = quota;
    }
  }
  return tightest;
}

int UsableCpuCount() {
  cpu_set_t mask;
  const int count = sched_getaffinity(0, sizeof(mask), &mask) == 0
                        ? CPU_COUNT(&mask)
                        : std::thread::hardware_concurrency();
  return std::max(1, std::min(count, CgroupCpuQuota().value_or(count)));
}

int DefaultThreadCount() {
  const int count = UsableCpuCount();
  return std::min(count, kThreadLimit.value_or(count));
}

std::optional<int> ParseThreadLimit(const char* text) {
  std::istringstream stream(text != nullptr ? text : "");
  int limit = 0;
  char next = ',';
  if (!(stream >> limit) || limit < 1) return std::nullopt;
  stream >> next;
  return next == ',' ? std::optional(limit) : std::nullopt;
}

}  // namespace xla
