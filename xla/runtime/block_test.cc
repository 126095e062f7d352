#include "xla/runtime/block.h"

#include <gtest/gtest.h>

#include <cstring>
#include <limits>
#include <set>
#include <thread>
#include <vector>

namespace xla {
namespace {

TEST(BlockTest, IsAlignedCountedAndLargeEnough) {
  for (int64_t bytes = 0; bytes < 4 * kMaxSmallBlock; bytes += 1 + bytes / 50) {
    void* data = AllocateBlock(bytes);
    ASSERT_NE(data, nullptr);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(data) % 64, 0);
    std::memset(data, 0xff, bytes);
    EXPECT_EQ(static_cast<int64_t*>(data)[-1], 1);
    EXPECT_GE(BlockHeader::Of(data)->capacity, bytes);
    EXPECT_LE(BlockHeader::Of(data)->capacity, bytes * 5 / 4 + 64);
    static_cast<int64_t*>(data)[-1] = 0;
    FreeBlock(data);
  }
}

TEST(BlockTest, RefusesImpossibleSizes) {
  EXPECT_EQ(AllocateBlock(-1), nullptr);
  EXPECT_EQ(AllocateBlock(std::numeric_limits<int64_t>::max()), nullptr);
}

TEST(BlockTest, ReusesTheMostRecentlyFreed) {
  for (const int64_t bytes : {int64_t{100}, kMaxSmallBlock, int64_t{1} << 20}) {
    void *first = AllocateBlock(bytes), *second = AllocateBlock(bytes);
    FreeBlock(first);
    FreeBlock(second);
    EXPECT_EQ(AllocateBlock(bytes), second);
    EXPECT_EQ(AllocateBlock(bytes), first);
    FreeBlock(first);
    FreeBlock(second);
  }
}

TEST(BlockTest, StaggersLargeBlocksWithinAPage) {
  std::vector<void*> blocks;
  std::set<uintptr_t> offsets;
  for (int i = 0; i < 8; ++i) {
    blocks.push_back(AllocateBlock(3 << 20));
    offsets.insert(reinterpret_cast<uintptr_t>(blocks.back()) % 4096);
  }
  EXPECT_EQ(offsets.size(), 8);
  for (void* block : blocks) FreeBlock(block);
}

TEST(BlockTest, PoolKeepsNoMoreThanItsBound) {
  const int64_t in_use = GetBlockStats().large_in_use;
  std::vector<void*> blocks;
  for (int i = 0; i < 5; ++i)
    blocks.push_back(AllocateBlock(kMaxPooledBytes / 4));
  blocks.push_back(AllocateBlock(kMaxPooledBytes + 1));
  EXPECT_EQ(GetBlockStats().large_in_use, in_use + 6);
  for (void* block : blocks) FreeBlock(block);
  const BlockStats stats = GetBlockStats();
  EXPECT_EQ(stats.large_in_use, in_use);
  EXPECT_EQ(stats.pooled_blocks, 4);
  EXPECT_EQ(stats.pooled_bytes, kMaxPooledBytes);
}

TEST(BlockTest, OutlivesTheThreadThatMadeIt) {
  char* data;
  std::thread([&] {
    FreeBlock(AllocateBlock(100));
    data = std::strcpy(static_cast<char*>(AllocateBlock(100)), "kept");
  }).join();
  EXPECT_STREQ(data, "kept");
  std::thread(FreeBlock, data).join();
}

}  // namespace
}  // namespace xla
