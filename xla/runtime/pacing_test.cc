#include "xla/runtime/pacing.h"

#include <gtest/gtest.h>

#include <cfenv>
#include <map>

#include "xla/runtime/parallel.h"

namespace xla {
namespace {

using std::chrono::microseconds;

// How many trips ran on each count of threads. `time(threads, trip)` is in
// microseconds.
template <typename Time>
std::map<int, int> Simulate(Pace& pace, int trips, Time time) {
  std::map<int, int> counts;
  for (int trip = 0; trip < trips; ++trip) {
    const int threads = pace.threads();
    ++counts[threads];
    pace.Record(1000, microseconds(time(threads, trip)));
  }
  return counts;
}

int Scales(int threads, int) { return 1200 / threads; }
int Suffers(int threads, int) { return 100 + 20 * threads; }

TEST(PaceTest, KeepsThreadsThatPay) {
  Pace pace(8);
  EXPECT_GT(Simulate(pace, 10000, Scales)[8], 9950);
}

TEST(PaceTest, GivesUpThreadsThatCostAndTakesThemBack) {
  Pace pace(8);
  EXPECT_GT(Simulate(pace, 10000, Suffers)[1], 9700);
  EXPECT_GT(Simulate(pace, 10000, Scales)[8], 8500);
}

TEST(PaceTest, FindsTheBestCountBetweenTheEnds) {
  Pace pace(64);
  const auto time = [](int threads, int) {
    return 1280 / threads + 20 * threads;
  };
  EXPECT_GT(Simulate(pace, 10000, time)[8], 9700);
}

TEST(PaceTest, IsNotMisledByOneSlowTrip) {
  for (int slow = 0; slow < 20; ++slow) {
    Pace pace(2);
    const auto time = [&](int threads, int trip) {
      return trip == slow ? 3000 : Scales(threads, trip);
    };
    EXPECT_EQ(Simulate(pace, 30, time)[1], 2) << slow;
  }
}

TEST(PaceTest, LeavesLongTripsAlone) {
  Pace pace(2);
  EXPECT_EQ(Simulate(pace, 1000, [](int, int) { return 50000; })[2], 1000);
}

TEST(PaceTest, LimitsThreadsOnlyInsideTheLoopAndRaisesNoFlag) {
  SetNumThreads(4);
  Context context;
  std::feclearexcept(FE_ALL_EXCEPT);
  xla_pace(&context, INT64_MAX);
  EXPECT_EQ(context.thread_limit, 4);
  context.thread_limit = 1;
  int pieces = 0;
  ParallelFor(&context, 100, [&](Context*, int64_t, int64_t) {
    ++pieces;
    return kOk;
  });
  EXPECT_EQ(pieces, 1);
  xla_pace(&context, 0);
  EXPECT_GE(context.thread_limit, kMaxThreads);
  EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
}

}  // namespace
}  // namespace xla
