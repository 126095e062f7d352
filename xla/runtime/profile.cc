// The timers that generated code calls around each kernel under
// xla_hlo_profile. Their `data` is two counters: nanoseconds, and runs.

#include <chrono>
#include <cstdint>

#include "xla/runtime/context.h"
#include "xla/runtime/symbols.h"

namespace xla {
namespace {

int64_t Nanoseconds() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::nanoseconds>(now).count();
}

}  // namespace

extern "C" Status xla_profile_start(Context*, int64_t* counters,
                                    const int64_t*) {
  __atomic_fetch_sub(&counters[0], Nanoseconds(), __ATOMIC_RELAXED);
  return kOk;
}

extern "C" Status xla_profile_stop(Context*, int64_t* counters,
                                   const int64_t*) {
  __atomic_fetch_add(&counters[0], Nanoseconds(), __ATOMIC_RELAXED);
  __atomic_fetch_add(&counters[1], 1, __ATOMIC_RELAXED);
  return kOk;
}

XLA_REGISTER_SYMBOL(xla_profile_start);
XLA_REGISTER_SYMBOL(xla_profile_stop);

}  // namespace xla
