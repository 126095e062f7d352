// Finds by trial how many threads suit a long loop whose trips each fork.
//
// Threads can lose to one core: when each trip moves an array from some caches
// to others, when the cores are far apart, or when they are busy. No estimate
// sees all of that. So now and then a few trips run on half or twice as many
// threads, and the faster count is kept. Results do not depend on it.

#ifndef XLA_RUNTIME_PACING_H_
#define XLA_RUNTIME_PACING_H_

#include <chrono>
#include <cstdint>

#include "xla/runtime/context.h"

namespace xla {

// The trials of one loop. They may span many runs of it.
class Pace {
 public:
  explicit Pace(int most_threads = 0);

  int most_threads() const { return most_; }
  // How many the next trip should use.
  int threads() const;
  // Notes that a trip of so much work took so long on threads().
  void Record(int64_t work, std::chrono::nanoseconds spent);

 private:
  // Each is one window of time. After a change, the caches have to refill.
  enum Phase { kSettled, kBefore, kChanging, kTrial, kReturning, kAfter };

  void EndWindow();

  int most_, usual_, tried_;
  Phase phase_ = kSettled;
  int windows_left_, pause_;
  std::chrono::nanoseconds spent_{0};
  int64_t work_ = 0;
  int64_t usual_time_ = 0, trial_time_ = 0;  // For a fixed amount of work.
};

// Called before each trip, with an estimate of its instructions, and with 0
// after the last. Sets the context's `thread_limit`. Each place that calls it
// has its own trials, for each power of two of `work`.
extern "C" void xla_pace(Context* context, int64_t work);

}  // namespace xla

#endif  // XLA_RUNTIME_PACING_H_
