#include "xla/runtime/context.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "xla/runtime/block.h"

namespace xla {
namespace {

int64_t BlocksInUse() {
  return GetBlockStats().small_in_use + GetBlockStats().large_in_use;
}

TEST(ContextTest, FreesWhatIsLeftAfterFreesInAnyOrder) {
  int order[] = {0, 1, 2, 3};
  do {
    {
      Context context;
      void* blocks[4];
      for (int i = 0; i < 4; ++i)
        blocks[i] = xla_allocate(&context, 1 << 6 * i);
      xla_free(&context, blocks[order[0]]);
      xla_free(&context, blocks[order[1]]);
      EXPECT_EQ(BlocksInUse(), 2);
    }
    EXPECT_EQ(BlocksInUse(), 0);
  } while (std::next_permutation(order, order + 4));
}

TEST(ContextTest, LeavesADetachedBlockAlone) {
  Context context;
  void* data = xla_allocate(&context, 8);
  xla_allocate(&context, 8);
  DetachBlock(data);
  context.FreeBlocks();
  EXPECT_EQ(BlocksInUse(), 1);
  FreeBlock(data);
}

TEST(ContextTest, NegativeSizeGivesNull) {
  Context context;
  EXPECT_EQ(xla_allocate(&context, -8), nullptr);
}

TEST(ContextTest, PollAsksTheHost) {
  struct : Host {
    bool Poll() override { return ++polls < 2; }
    bool HasError() const override { return false; }
    int polls = 0;
  } host;
  Context context(&host);
  EXPECT_EQ(xla_poll(&context), kOk);
  EXPECT_EQ(xla_poll(&context), kInterrupted);
}

}  // namespace
}  // namespace xla
