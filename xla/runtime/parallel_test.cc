#include "xla/runtime/parallel.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <thread>
#include <vector>

#include "xla/flags/flags.h"
#include "xla/runtime/block.h"
#include "xla/runtime/fp_state.h"

namespace xla {
namespace {

template <typename Condition>
void WaitUntil(Condition condition) {
  while (!condition()) std::this_thread::yield();
}

bool CoversOnce(int64_t count) {
  Context context;
  std::vector<int> visits(count);
  const Status status =
      ParallelFor(&context, count, [&](Context*, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) ++visits[i];
        return begin < end ? kOk : kFirstCheck;
      });
  return status == kOk && std::count(visits.begin(), visits.end(), 1) == count;
}

// Runs `task` once on each of `threads` threads, which wait for each other.
template <typename Task>
Status OnEachThread(Context* caller, int threads, Task task) {
  SetNumThreads(threads);
  std::atomic<int> arrived = 0;
  return ParallelFor(caller, threads, [&](Context* context, int64_t, int64_t) {
    ++arrived;
    WaitUntil([&] { return arrived == threads; });
    return task(context);
  });
}

// Runs `task` on a worker, while the caller has nothing more to do.
template <typename Task>
Status OnWorker(Context* caller, Task task) {
  return OnEachThread(caller, 2, [&](Context* context) {
    return context == caller ? kOk : task(context);
  });
}

TEST(ParallelTest, RunsEachIndexOnce) {
  for (const int threads : {1, 2, 7, 3}) {
    SetNumThreads(threads);
    for (int64_t count = 0; count < 300; ++count) {
      ASSERT_TRUE(CoversOnce(count)) << threads << " threads, " << count;
    }
  }
}

TEST(ParallelTest, DividesTheLargestRange) {
  SetNumThreads(3);
  Context context;
  std::atomic<int64_t> total = 0;
  ParallelFor(&context, INT64_MAX, [&](Context*, int64_t begin, int64_t end) {
    total += end - begin;
    return kOk;
  });
  EXPECT_EQ(total, INT64_MAX);
}

TEST(ParallelTest, WakesEverySleepingWorker) {
  Context context;
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(OnEachThread(&context, 12, [](Context*) { return kOk; }), kOk);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

TEST(ParallelTest, OthersTakeOverFromAThreadThatIsStuck) {
  SetNumThreads(2);
  Context context;
  constexpr int64_t kCount = 1000;
  std::atomic<int64_t> done = 0;
  ParallelFor(&context, kCount, [&](Context*, int64_t begin, int64_t end) {
    if (begin == kCount / 2) {
      EXPECT_LT(end, kCount);
      WaitUntil([&] { return done == kCount - (end - begin); });
    }
    done += end - begin;
    return kOk;
  });
  EXPECT_EQ(done, kCount);
}

TEST(ParallelTest, NestedLoopsRunInline) {
  Context caller;
  EXPECT_EQ(OnEachThread(&caller, 2,
                         [](Context* outer) {
                           return ParallelFor(
                               outer, 100,
                               [&](Context* inner, int64_t begin, int64_t end) {
                                 EXPECT_EQ(inner, outer);
                                 EXPECT_EQ(end - begin, 100);
                                 return kOk;
                               });
                         }),
            kOk);
}

TEST(ParallelTest, FlagMakesItSingleThreaded) {
  SetNumThreads(4);
  SetFlags({{"xla_cpu_multi_thread_eigen", "false"}});
  EXPECT_EQ(NumThreads(), 1);
  SetFlags({{"xla_cpu_multi_thread_eigen", "true"}});
  EXPECT_EQ(NumThreads(), 4);
}

TEST(ParallelTest, ManyCallersAtOnce) {
  SetNumThreads(3);
  std::vector<std::thread> callers;
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([] {
      for (int round = 0; round < 3000; ++round) {
        ASSERT_TRUE(CoversOnce(round % 50));
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST(ParallelTest, ReportsTheLowestFailure) {
  SetNumThreads(4);
  Context caller;
  for (int64_t first_bad = 0; first_bad < 200; ++first_bad) {
    std::atomic<int64_t> done = 0;
    const auto body = [&](Context* context, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i, ++done) {
        if (i < first_bad) continue;
        context->details[3] = i;
        return static_cast<Status>(kFirstCheck + i);
      }
      return kOk;
    };
    ASSERT_EQ(ParallelFor(&caller, 200, body), kFirstCheck + first_bad);
    ASSERT_EQ(caller.details[3], first_bad);
    ASSERT_EQ(done, first_bad);
  }
  EXPECT_TRUE(CoversOnce(200));
}

TEST(ParallelTest, AFailureStopsLaterPiecesThatPoll) {
  SetNumThreads(2);
  Context caller;
  std::atomic<bool> begun = false;
  const auto body = [&](Context* context, int64_t begin, int64_t) {
    if (begin == 0) {
      WaitUntil([&] { return begun.load(); });
      return kOutOfMemory;
    }
    begun = true;
    WaitUntil([&] { return xla_poll(context) != kOk; });
    return kInterrupted;
  };
  EXPECT_EQ(ParallelFor(&caller, 2, body), kOutOfMemory);
}

TEST(ParallelTest, InOrderAFailureIsReachedBeforeEndlessIndices) {
  SetNumThreads(2);
  Context caller;
  const LoopBody body = [](Context* context, void*, int64_t begin, int64_t) {
    if (begin == 0) return kFirstCheck;
    WaitUntil([&] { return xla_poll(context) != kOk; });
    return kInterrupted;
  };
  const auto long_loop = [](Context*, int64_t, int64_t) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return kOk;
  };
  for (int round = 0; round < 4; ++round) {
    for (int turn = 0; turn < round; ++turn) ParallelFor(&caller, 2, long_loop);
    EXPECT_EQ(xla_parallel_for_in_order(&caller, body, nullptr, 100),
              kFirstCheck);
  }
}

TEST(ParallelTest, AnInterruptReachesAWorkerWhileTheCallerWaits) {
  struct : Host {
    bool Poll() override { return false; }
    bool HasError() const override { return true; }
  } host;
  Context caller(&host);
  const auto endless = [](Context* context) {
    WaitUntil([&] { return xla_poll(context) != kOk; });
    return kInterrupted;
  };
  EXPECT_EQ(OnWorker(&caller, endless), kInterrupted);
  EXPECT_TRUE(CoversOnce(100));
}

TEST(ParallelTest, WorkersTakeTheRoundingModeAndGiveTheirFlags) {
  Context caller;
  volatile double one = 1, zero = 0, tiny = 1e-30, sum = 0, quotient = 0;
  SetFpFlags(kFpInvalid);
  std::fesetround(FE_UPWARD);
  OnWorker(&caller, [&](Context*) {
    sum = one + tiny;
    quotient = one / zero;
    return kOk;
  });
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(FpFlags(), kFpInvalid | kFpDivide);
  EXPECT_GT(sum, 1);

  SetFpFlags(0);
  OnWorker(&caller, [&](Context*) {
    sum = one + tiny;
    return kOk;
  });
  EXPECT_EQ(FpFlags(), 0);
  EXPECT_EQ(sum, 1);
}

TEST(ParallelTest, FreesTheBlocksThatAWorkerLeaves) {
  Context caller;
  const auto leak = [](Context* context) {
    xla_allocate(context, 1 << 20);
    return kFirstCheck;
  };
  EXPECT_EQ(OnWorker(&caller, leak), kFirstCheck);
  EXPECT_EQ(GetBlockStats().large_in_use, 0);
}

TEST(ParallelTest, WorkersHaveLargeStacks) {
  Context caller;
  const auto deep = [](Context*) {
    volatile char frame[6 << 20];
    for (size_t i = 0; i < sizeof(frame); i += 4096) frame[i] = kFirstCheck;
    return Status{frame[0]};
  };
  EXPECT_EQ(OnWorker(&caller, deep), kFirstCheck);
}

// ThreadSanitizer does not support starting threads after such a fork.
#ifndef __SANITIZE_THREAD__
TEST(ParallelTest, AChildHasWorkersOfItsOwn) {
  Context caller;
  const auto nothing = [](Context*) { return kOk; };
  ASSERT_EQ(OnWorker(&caller, nothing), kOk);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(OnWorker(&caller, nothing));
  }
  int status;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}
#endif

}  // namespace
}  // namespace xla
