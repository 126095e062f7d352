// Parallel loops, on one fork-join pool that starts on first use.
//
//   xla::ParallelFor(context, rows, [&](Context*, int64_t begin, int64_t end) {
//     for (int64_t row = begin; row < end; ++row) ...
//     return xla::kOk;
//   });
//
// Each thread, the caller included, starts on the same contiguous share on
// every call, takes it piece by piece, and then takes pieces that others have
// not begun. How the range is cut depends on the thread count, so results must
// not depend on it. The loop runs inline when the pool is busy (as it is for a
// nested loop) or there is one thread. The pool survives fork().

#ifndef XLA_RUNTIME_PARALLEL_H_
#define XLA_RUNTIME_PARALLEL_H_

#include <cstdint>

#include "xla/runtime/context.h"

namespace xla {

inline constexpr int kMaxThreads = 255;

// Threads that share a loop: 1 if --xla_cpu_multi_thread_eigen is off, else as
// set, else as many as the process may use.
int NumThreads();
// `count` is from 1 to kMaxThreads.
void SetNumThreads(int count);

using LoopBody = Status (*)(Context* context, void* closure, int64_t begin,
                            int64_t end);

// Runs `body` on pieces that cover [0, count). A body uses the context that it
// is given, and must not keep that context's blocks past its return. It runs
// with the caller's floating-point control state, and its flags reach the
// caller.
//
// If pieces fail, the status and details are those of the lowest one. All
// earlier indices have then run, and later ones may have. A long wait for other
// threads calls xla_poll().
extern "C" Status xla_parallel_for(Context* context, LoopBody body,
                                   void* closure, int64_t count);

// The same, but the lowest index that fails is reached even if later ones poll
// for ever. Otherwise every thread might begin with one of those.
extern "C" Status xla_parallel_for_in_order(Context* context, LoopBody body,
                                            void* closure, int64_t count);

template <typename Body>
Status ParallelFor(Context* context, int64_t count, Body body) {
  const LoopBody call = [](Context* context, void* closure, int64_t begin,
                           int64_t end) -> Status {
    return (*static_cast<Body*>(closure))(context, begin, end);
  };
  return xla_parallel_for(context, call, &body, count);
}

}  // namespace xla

#endif  // XLA_RUNTIME_PARALLEL_H_
