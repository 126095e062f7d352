// The state that one thread keeps while it runs generated code.
//
// Generated code treats a Context* as opaque, except that a failed check writes
// its details to the first four 8-byte words.

#ifndef XLA_RUNTIME_CONTEXT_H_
#define XLA_RUNTIME_CONTEXT_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <limits>

namespace xla {

// What generated code and routines return.
using Status = int32_t;
inline constexpr Status kOk = 0;
inline constexpr Status kGuardFailed = 1;
inline constexpr Status kRestart = 2;
inline constexpr Status kOutOfMemory = 3;
inline constexpr Status kInterrupted = 4;
inline constexpr Status kOutOfBounds = 5;  // Only a debug build checks.
inline constexpr Status kFirstCheck = 16;

// The program that called the generated code. Only the calling thread uses it.
class Host {
 public:
  // Told that the call is a long one. Returns false to interrupt it.
  virtual bool Poll() = 0;
  // Whether a foreign function has left an error with the host.
  virtual bool HasError() const = 0;

 protected:
  ~Host() = default;
};

struct BlockHeader;
class Pace;

struct Context {
  static constexpr int kDetails = 4;

  explicit Context(Host* host = nullptr) : host(host) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { FreeBlocks(); }

  // Frees every block that was allocated here and is still live.
  void FreeBlocks();

  int64_t details[kDetails] = {};
  BlockHeader* live_blocks = nullptr;
  Host* host;

  // Inside a parallel loop: where this thread's piece begins, and the index
  // past which results are no longer wanted.
  int64_t piece_begin = 0;
  std::atomic<int64_t>* stop_after = nullptr;

  // Inside a loop that calls xla_pace(): the trip that is being timed, and the
  // most threads that it may use.
  struct PacedTrip {
    Pace* pace = nullptr;
    int64_t work = 0;
    std::chrono::steady_clock::time_point start;
  } paced_trip;
  int thread_limit = std::numeric_limits<int>::max();
};

// The `stop_after` of a loop that was interrupted: before every piece.
inline constexpr int64_t kStopAll = -1;

// Takes a block out of the context's care. FreeBlock() then frees it.
void DetachBlock(void* data);

extern "C" {

// A block (see block.h) that lives until xla_free() or the context's end.
// Null if `bytes` is negative or there is no memory.
void* xla_allocate(Context* context, int64_t bytes);
void* xla_reserve(Context* context, int64_t bytes);  // See ReserveBlock().
void xla_free(Context* context, void* data);

// To be called about every 100 us of work, and before a long kernel. Returns
// kInterrupted if the code should stop and return that.
Status xla_poll(Context* context);

}  // extern "C"

}  // namespace xla

#endif  // XLA_RUNTIME_CONTEXT_H_
