#include "xla/runtime/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <limits>
#include <mutex>
#include <thread>

#include "xla/flags/flags.h"
#include "xla/runtime/cpu_info.h"
#include "xla/runtime/fp_state.h"

namespace xla {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

// Pieces per share: more even out uneven loops, and each costs a call of the
// body and an atomic operation (estimate).
constexpr int64_t kMaxPieces = 8;
// An idle worker offers its processor to others after the first of these, and
// sleeps after the second, which spans the Python between two calls in a loop
// (estimates).
constexpr microseconds kWorkerSpin{30}, kWorkerAwake{300};
// Likewise for a caller that waits for begun pieces. Its naps are short beside
// the wait so far (estimates).
constexpr microseconds kCallerSpin{100}, kCallerAwake{5000}, kCallerNap{50};
// The longest that a thread waits before it takes pieces from a share whose
// owner is at work (estimate).
constexpr microseconds kStealPatience{50};
// A loop that is shorter than this leaves most of a cache as it was (estimate).
constexpr microseconds kLongLoop{10};
// Each thread wakes this many others, as one wake-up costs microseconds.
constexpr int kWakeFanOut = 4;
constexpr size_t kStackBytes = 8 << 20;
// Two cache lines, which processors fetch as a pair.
constexpr size_t kApart = 128;
constexpr int64_t kNeverStop = std::numeric_limits<int64_t>::max();

// Spins until `ready()`, which it returns, or for about a microsecond.
template <typename Ready>
bool SpinBriefly(Ready ready) {
  for (int spins = 0; spins < 32; ++spins) {
    if (ready()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  return false;
}

// Names a loop, and says in one atomic word how it is divided.
struct Ticket {
  uint64_t epoch : 48;
  uint64_t threads : 8;
  uint64_t pieces : 8;  // In each share.
};

// The progress of one thread's share. It carries its loop's epoch, so nobody
// has to reset it, and a thread that is late for a loop can claim nothing.
class alignas(kApart) Share {
 public:
  // The number of a piece that is now the calling thread's to run, or -1.
  int Claim(Ticket ticket) {
    const uint64_t fresh = Word(ticket, 0, 0);
    uint64_t seen = word_.load();
    while (seen < Word(ticket, ticket.pieces, 0)) {
      const uint64_t current = std::max(seen, fresh);
      if (word_.compare_exchange_weak(seen, current + (1 << 8))) {
        return (current - fresh) >> 8;
      }
    }
    return -1;
  }

  void Finish(int pieces) { word_ += pieces; }

  // Whether some of its pieces have been claimed, but not all.
  bool IsUnderWay(Ticket ticket) const {
    const uint64_t seen = word_.load();
    return Word(ticket, 1, 0) <= seen && seen < Word(ticket, ticket.pieces, 0);
  }

  bool IsFinished(Ticket ticket) const {
    return word_.load() == Word(ticket, ticket.pieces, ticket.pieces);
  }

 private:
  static uint64_t Word(Ticket ticket, uint64_t claimed, uint64_t finished) {
    return static_cast<uint64_t>(ticket.epoch) << 16 | claimed << 8 | finished;
  }

  std::atomic<uint64_t> word_ = 0;
};

// A range from 0 cut into nearly equal parts.
struct Split {
  Split() = default;
  Split(int64_t count, int64_t parts)
      : size(count / parts), longer(count % parts) {}

  int64_t Begin(int64_t part) const {
    return part * size + std::min(part, longer);
  }

  int64_t size;
  int64_t longer;  // The first so many parts have one more index.
};

// The loop that is running. Workers may read it only while they hold a piece.
struct alignas(kApart) Loop {
  std::atomic<Ticket> ticket{Ticket{0, 0, 0}};
  LoopBody body;
  void* closure;
  Split shares;
  bool backwards;  // Whether each share's pieces are taken last to first.
  FpControl fp_control;
  std::atomic<int32_t> fp_flags = 0;
  std::atomic<int64_t> stop_after = kNeverStop;
};

struct Failure {
  std::mutex mutex;
  Status status;
  int64_t details[Context::kDetails];
};

class Pool {
 public:
  Status Run(Context* context, LoopBody body, void* closure, int64_t count,
             int threads, bool in_order) {
    if (busy_.exchange(true, std::memory_order_acquire)) {
      return body(context, closure, 0, count);
    }
    while (started_ < threads && StartWorker(started_)) ++started_;
    loop_.backwards = turns_back_ && !in_order;
    const Ticket ticket =
        Publish(body, closure, count, std::min(threads, started_));
    context->stop_after = &loop_.stop_after;
    const Clock::duration spent = Participate(context, ticket, 0);
    AwaitFinish(context, ticket);
    if (spent > kLongLoop) turns_back_ = !loop_.backwards;
    context->stop_after = nullptr;
    const Status status = Collect(context);
    busy_.store(false, std::memory_order_release);
    return status;
  }

 private:
  struct alignas(kApart) Worker {
    Pool* pool;
    int index;
    std::atomic<bool> asleep = false;
    sem_t wake_up;
  };

  Ticket Publish(LoopBody body, void* closure, int64_t count, int threads) {
    Ticket ticket;
    ticket.epoch = ++epoch_;
    ticket.threads = threads;
    const Split shares(count, threads);
    ticket.pieces = std::min(kMaxPieces, shares.Begin(1));
    const FpControl fp_control = GetFpControl();
    loop_.body = body;
    loop_.closure = closure;
    loop_.shares = shares;
    loop_.fp_control = fp_control;
    loop_.ticket.store(ticket);
    return ticket;
  }

  // Runs what is left of this thread's share, then of the others. Returns the
  // time that its own took.
  Clock::duration Participate(Context* context, Ticket ticket, int self) {
    const int threads = ticket.threads;
    const int last_child = std::min((self + 1) * kWakeFanOut, threads - 1);
    for (int child = self * kWakeFanOut + 1; child <= last_child; ++child) {
      Worker& worker = workers_[child];
      if (worker.asleep.load() && worker.asleep.exchange(false)) {
        sem_post(&worker.wake_up);
      }
    }
    const Clock::time_point start = Clock::now();
    RunShare(context, ticket, self, self != 0);
    const Clock::time_point done = Clock::now();
    // A stolen piece drags its memory to another core, and the next loop drags
    // it back. In a short loop that costs more than waiting for its owner.
    const Clock::time_point patience =
        done + std::min<Clock::duration>(done - start, kStealPatience);
    for (int step = 1; step < threads; ++step) {
      const int share = (self + step) % threads;
      const auto is_idle = [&] { return !shares_[share].IsUnderWay(ticket); };
      while (!SpinBriefly(is_idle) && Clock::now() < patience) {
      }
      RunShare(context, ticket, share, self != 0);
    }
    return done - start;
  }

  void RunShare(Context* context, Ticket ticket, int share, bool is_worker) {
    int piece = shares_[share].Claim(ticket);
    if (piece < 0) return;
    if (is_worker) {
      SetFpControl(loop_.fp_control);
      SetFpFlags(0);
    }
    const int64_t first = loop_.shares.Begin(share);
    const Split pieces(loop_.shares.Begin(share + 1) - first, ticket.pieces);
    int finished = 0;
    for (; piece >= 0; piece = shares_[share].Claim(ticket), ++finished) {
      const int next = loop_.backwards ? ticket.pieces - 1 - piece : piece;
      RunPiece(context, first + pieces.Begin(next),
               first + pieces.Begin(next + 1));
    }
    if (is_worker) {
      context->FreeBlocks();
      if (const int32_t flags = FpFlags()) loop_.fp_flags |= flags;
    }
    shares_[share].Finish(finished);
  }

  void RunPiece(Context* context, int64_t begin, int64_t end) {
    if (begin == end || begin > loop_.stop_after.load()) return;
    context->piece_begin = begin;
    const Status status = loop_.body(context, loop_.closure, begin, end);
    if (status == kOk) return;
    std::lock_guard lock(failure_.mutex);
    // xla_poll() lowers `stop_after` without the lock.
    for (int64_t seen = loop_.stop_after.load(); begin < seen;) {
      if (loop_.stop_after.compare_exchange_weak(seen, begin)) {
        failure_.status = status;
        std::copy_n(context->details, Context::kDetails, failure_.details);
        return;
      }
    }
  }

  // Polling lets Ctrl-C through, and lets a worker have the host's lock.
  void AwaitFinish(Context* context, Ticket ticket) {
    int share = 0;
    const auto finished = [&] {
      while (share < ticket.threads && shares_[share].IsFinished(ticket)) {
        ++share;
      }
      return share == ticket.threads;
    };
    if (SpinBriefly(finished)) return;
    const Clock::time_point start = Clock::now();
    while (!SpinBriefly(finished)) {
      const Clock::duration waited = Clock::now() - start;
      if (waited < kCallerSpin) continue;
      xla_poll(context);
      if (waited < kCallerAwake) {
        sched_yield();
      } else {
        std::this_thread::sleep_for(kCallerNap);
      }
    }
  }

  // Hands the finished loop's flags and failure to the caller.
  Status Collect(Context* context) {
    if (loop_.fp_flags.load() != 0) RaiseFpFlags(loop_.fp_flags.exchange(0));
    if (loop_.stop_after.load() == kNeverStop) return kOk;
    if (loop_.stop_after.exchange(kNeverStop) == kStopAll) return kInterrupted;
    std::copy_n(failure_.details, Context::kDetails, context->details);
    return failure_.status;
  }

  // False if the system has no more threads to give; loops then use fewer.
  bool StartWorker(int index) {
    Worker& worker = workers_[index];
    worker.pool = this;
    worker.index = index;
    sem_init(&worker.wake_up, 0, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    const int error = pthread_create(
        &thread, &attributes,
        [](void* argument) -> void* {
          auto* worker = static_cast<Worker*>(argument);
          worker->pool->Work(*worker);
        },
        &worker);
    pthread_attr_destroy(&attributes);
    return error == 0;
  }

  [[noreturn]] void Work(Worker& worker) {
    pthread_setname_np(pthread_self(), "numfuse");
    Context context;
    context.stop_after = &loop_.stop_after;
    for (Ticket ticket{0, 0, 0};;) {
      ticket = AwaitLoop(worker, ticket.epoch);
      Participate(&context, ticket, worker.index);
    }
  }

  // Returns the ticket of a later loop that has a share for this worker.
  Ticket AwaitLoop(Worker& worker, uint64_t last_epoch) {
    Ticket ticket;
    const auto has_work = [&] {
      ticket = loop_.ticket.load();
      return ticket.epoch != last_epoch && worker.index < ticket.threads;
    };
    Clock::time_point start = Clock::now();
    while (!SpinBriefly(has_work)) {
      const Clock::duration waited = Clock::now() - start;
      if (waited < kWorkerSpin) continue;
      if (waited < kWorkerAwake) {
        sched_yield();
        continue;
      }
      // Either this sees the next ticket, or the waker sees `asleep`.
      worker.asleep.store(true);
      if (has_work() && worker.asleep.exchange(false)) break;
      while (sem_wait(&worker.wake_up) != 0) {
      }
      start = Clock::now();
    }
    return ticket;
  }

  Loop loop_;
  Share shares_[kMaxThreads];
  Worker workers_[kMaxThreads];  // Index 0 stands for the caller.
  Failure failure_;

  // Callers alone touch these, and the rest only while they hold `busy_`.
  alignas(kApart) std::atomic<bool> busy_ = false;
  int started_ = 1;
  uint64_t epoch_ = 0;
  // Every other long loop goes backwards, and so starts on the memory that the
  // last one left in the cache.
  bool turns_back_ = false;
};

// Never destroyed, because its workers never end.
std::atomic<Pool*> current_pool = nullptr;
std::atomic<int> requested_threads = 0;

// A child has none of the workers, so it starts a pool of its own.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });

Pool& GetPool() {
  Pool* pool = current_pool.load();
  if (pool != nullptr) return *pool;
  auto* fresh = new Pool;
  if (current_pool.compare_exchange_strong(pool, fresh)) return *fresh;
  delete fresh;
  return *pool;
}

Status RunLoop(Context* context, LoopBody body, void* closure, int64_t count,
               bool in_order) {
  if (count <= 0) return kOk;
  const int threads =
      std::min<int64_t>({NumThreads(), context->thread_limit, count});
  if (threads == 1 || context->stop_after != nullptr) {
    return body(context, closure, 0, count);
  }
  return GetPool().Run(context, body, closure, count, threads, in_order);
}

}  // namespace

int NumThreads() {
  if (!GetFlags().xla_cpu_multi_thread_eigen) return 1;
  if (int unset = 0; requested_threads.load() == unset) {
    requested_threads.compare_exchange_strong(
        unset, std::min(DefaultThreadCount(), kMaxThreads));
  }
  return requested_threads.load();
}

void SetNumThreads(int count) { requested_threads = count; }

Status xla_parallel_for(Context* context, LoopBody body, void* closure,
                        int64_t count) {
  return RunLoop(context, body, closure, count, /*in_order=*/false);
}

Status xla_parallel_for_in_order(Context* context, LoopBody body, void* closure,
                                 int64_t count) {
  return RunLoop(context, body, closure, count, /*in_order=*/true);
}

}  // namespace xla
