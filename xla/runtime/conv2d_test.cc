// Where the sanitizers can see it. tests/platform/conv2d_test.py tries far more
// shapes.

#include "xla/runtime/conv2d.h"

#include <gtest/gtest.h>

#include <vector>

#include "xla/runtime/parallel.h"

namespace xla {
namespace {

using Words = std::vector<int64_t>;

template <typename T>
void AppendDense(Words& words, const std::vector<T>& data, const Words& shape) {
  words.push_back(reinterpret_cast<int64_t>(data.data()));
  words.push_back(shape.size());
  words.insert(words.end(), shape.begin(), shape.end());
  int64_t stride = data.size() * sizeof(T);
  for (const int64_t size : shape) words.push_back(stride /= size);
}

struct Case {
  int64_t side, channels, taps, outputs;
  int64_t stride, padding, dilation, spacing;
};

class Conv2dTest : public testing::TestWithParam<Case> {};

// With all ones, an output counts the taps that fall on pixels.
TEST_P(Conv2dTest, CountsThePixelsInEachWindow) {
  const auto [side, channels, taps, outputs, stride, padding, dilation,
              spacing] = GetParam();
  const int64_t extent = (side - 1) * spacing + 1;
  const int64_t size =
      (extent + 2 * padding - (taps - 1) * dilation - 1) / stride + 1;
  Words hits(size);
  for (int64_t i = 0; i < size * taps; ++i) {
    const int64_t at = i / taps * stride + i % taps * dilation - padding;
    hits[i / taps] += at >= 0 && at < extent && at % spacing == 0;
  }
  const std::vector<float> x(side * side * channels, 1),
      filters(taps * taps * channels * outputs, 1);
  const Words geometry = {stride, padding, dilation, spacing,
                          stride, padding, dilation, spacing};
  std::vector<float> out(size * size * outputs, -1);
  Words words;
  AppendDense(words, x, {1, side, side, channels});
  AppendDense(words, filters, {taps, taps, channels, outputs});
  AppendDense(words, geometry, {2, 4});
  AppendDense(words, out, {1, size, size, outputs});

  SetNumThreads(3);
  Context context;
  ASSERT_EQ(xla_conv2d_f32(&context, nullptr, words.data()), kOk);
  EXPECT_EQ(context.live_blocks, nullptr);
  for (size_t i = 0; i < out.size(); ++i) {
    ASSERT_EQ(out[i],
              hits[i / outputs / size] * hits[i / outputs % size] * channels)
        << i;
  }
}

INSTANTIATE_TEST_SUITE_P(Shapes, Conv2dTest,
                         testing::Values(Case{5, 2, 3, 1, 1, 0, 1, 1},
                                         Case{60, 40, 3, 3, 1, 1, 1, 1},
                                         Case{67, 2, 3, 1, 1, 1, 1, 1},
                                         Case{41, 31, 3, 21, 2, -1, 2, 1},
                                         Case{6, 70, 2, 333, 1, 2, 3, 2}));

}  // namespace
}  // namespace xla
