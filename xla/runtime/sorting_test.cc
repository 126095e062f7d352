// Where the sanitizers can see it. tests/library/long_lines_test.py compares
// far more kinds of line with NumPy.

#include "xla/runtime/sorting.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "xla/runtime/parallel.h"

namespace xla {
namespace {

using Words = std::vector<int64_t>;

template <typename T>
int Sort(void* keys, int64_t length, void*) {
  std::sort(static_cast<T*>(keys), static_cast<T*>(keys) + length);
  return 0;
}

int ArgSort(void* data, int64_t* order, int64_t length, void*) {
  const double* keys = static_cast<double*>(data);
  std::stable_sort(order, order + length,
                   [&](int64_t a, int64_t b) { return keys[a] < keys[b]; });
  return 0;
}

template <typename... Vectors>
void Call(decltype(xla_sort) routine, bool is_stable, Vectors&... vectors) {
  const Sorter sorter{Sort<double>, ArgSort, Sort<int64_t>, 'f', 8, is_stable};
  Words words;
  (words.insert(words.end(), {reinterpret_cast<int64_t>(vectors.data()), 1,
                              static_cast<int64_t>(vectors.size()), 8}),
   ...);
  Context context;
  ASSERT_EQ(routine(&context, &sorter, words.data()), kOk);
  EXPECT_EQ(context.live_blocks, nullptr);
}

TEST(SortingTest, AgreesWithThePlainSortsOnAnyThreads) {
  std::mt19937 random;
  for (const int threads : {1, 3}) {
    SetNumThreads(threads);
    for (const int length : {1, 100, 2000, 70001}) {
      for (const double values : {50.0, 4e9}) {
        std::vector<double> keys(length), picked(3);
        for (double& key : keys) key = std::fmod(random(), values) - 20.5;
        std::vector<double> sorted = keys;
        std::sort(sorted.begin(), sorted.end());
        Words order(length), got(length), ranks = {-1, length / 3, length};
        std::iota(order.begin(), order.end(), 0);
        ArgSort(keys.data(), order.data(), length, nullptr);

        for (const bool is_stable : {false, true}) {
          Call(xla_argsort, is_stable, keys, got);
          EXPECT_EQ(got, order);
        }
        Call(xla_select, false, keys, ranks, picked);
        EXPECT_EQ(picked,
                  std::vector({sorted[0], sorted[length / 3], sorted.back()}));
        Call(xla_sort, false, keys);
        EXPECT_EQ(keys, sorted);
      }
    }
  }
}

}  // namespace
}  // namespace xla
