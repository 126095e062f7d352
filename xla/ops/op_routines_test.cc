// The paths that own memory or use threads, where the sanitizers can see them.
// tests/custom_ops covers what Python sees.

#include "xla/ops/op_routines.h"

#include <gtest/gtest.h>

#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "xla/ops/api/op.h"
#include "xla/ops/bound_op.h"
#include "xla/runtime/block.h"
#include "xla/runtime/parallel.h"

namespace xla {
namespace {

REGISTER_OP("Add")
    .Input("x: int64")
    .Output("y: int64")
    .Attr("k: int")
    .SetShapeFn(op::UnchangedShape);

struct AddOp {
  explicit AddOp(const op::Attrs& attrs) : k(attrs.GetAttr<int64_t>("k")) {}

  void Compute(op::KernelContext& c) const {
    const auto x = c.Input(0).flat<int64_t>();
    const auto y = c.Output(0).flat<int64_t>();
    c.ParallelFor(x.size(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        OP_REQUIRES(x[i] >= 0, op::OutOfRange("negative at ", i));
        y[i] = x[i] + k;
      }
    });
  }

  int64_t k;
};
REGISTER_KERNEL_BUILDER(Name("Add"), AddOp);

REGISTER_OP("Iota").Input("count: int64").Output("y: int64");

struct IotaOp {
  void Compute(op::KernelContext& c) const {
    const int64_t count = c.Input(0).flat<int64_t>()[0];
    const auto y = c.AllocateOutput(0, {count}).flat<int64_t>();
    std::iota(y.begin(), y.end(), 0);
  }
};
REGISTER_KERNEL_BUILDER(Name("Iota"), IotaOp);

using Vector = std::vector<int64_t>;

class OpRoutinesTest : public testing::Test {
 protected:
  // Every `step`th element.
  static Vector Words(const Vector& array, int64_t step = 1) {
    return {reinterpret_cast<int64_t>(array.data()), 1,
            static_cast<int64_t>(array.size()) / step, 8 * step};
  }

  static Status Call(decltype(xla_custom_op) routine, Context& context,
                     const BoundOp* op, const std::vector<Vector>& operands) {
    Vector words;
    for (const Vector& each : operands)
      words.insert(words.end(), each.begin(), each.end());
    return routine(&context, op, words.data());
  }

  Status Add(const Vector& k, const Vector& x, Vector& y, int64_t step = 1) {
    Context context;
    const Status status = Call(xla_custom_op, context, &add_,
                               {Words(k), Words(x, step), Words(y, step)});
    EXPECT_EQ(context.live_blocks, nullptr);
    return status;
  }

  void SetUp() override { SetNumThreads(3); }
  void TearDown() override { EXPECT_EQ(GetBlockStats().small_in_use, 0); }

  const std::vector<OpDef> ops_ = ReadOps(*XLA_GetOpLibrary());
  const BoundOp add_{ops_[0], {std::nullopt}, {1}}, iota_{ops_[1], {}, {1}};
};

TEST_F(OpRoutinesTest, StridedOperandsAreStaged) {
  Vector y(6);
  ASSERT_EQ(Add({10}, {1, 2, 3, 4, 5, 6}, y, 2), kOk);
  EXPECT_EQ(y, (Vector{11, 0, 13, 0, 15, 0}));
}

TEST_F(OpRoutinesTest, TheLowestFailureOfAParallelLoopIsReported) {
  Vector x(100'000, -1), y(x.size());
  std::fill_n(x.begin(), 30'000, 0);
  ASSERT_EQ(Add({0}, x, y), kFirstCheck);
  EXPECT_STREQ(LastOpFailure().what(), "Add: negative at 30000");
  EXPECT_EQ(LastOpFailure().code(), XLA_OUT_OF_RANGE);
}

TEST_F(OpRoutinesTest, ThreadsMayGiveDifferentLateAttrs) {
  const auto work = [&](int64_t first) {
    for (int64_t k = first; k < first + 500; ++k) {
      Vector y(2);
      ASSERT_EQ(Add({k / 2}, {0, 1}, y), kOk);
      ASSERT_EQ(y, (Vector{k / 2, k / 2 + 1}));
    }
  };
  std::thread other(work, 1000);
  work(0);
  other.join();
}

TEST_F(OpRoutinesTest, AnAllocatedOutputIsCollectedAndFreed) {
  Context context;
  Vector receipt(2 + XLA_MAX_RANK), y(3);
  ASSERT_EQ(Call(xla_custom_op, context, &iota_, {Words({3}), Words(receipt)}),
            kOk);
  EXPECT_EQ(Vector(&receipt[1], &receipt[3]), (Vector{1, 3}));
  Call(xla_custom_op_collect, context, nullptr, {Words(receipt), Words(y)});
  EXPECT_EQ(y, (Vector{0, 1, 2}));
  EXPECT_EQ(context.live_blocks, nullptr);
  EXPECT_EQ(Call(xla_custom_op, context, &iota_, {Words({-1}), Words(receipt)}),
            kFirstCheck);
}

}  // namespace
}  // namespace xla
