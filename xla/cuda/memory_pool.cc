#include "xla/cuda/memory_pool.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>

#include "xla/cuda/error.h"

namespace xla::cuda {
namespace {

constexpr size_t kMaxKeptBlocks = 1024;
// Up to this many bytes a block is no longer than asked for, so that a memory
// checker sees any access past its end.
constexpr int64_t kMaxExactBytes = 64 << 10;
// An atomic operation on a byte takes the whole word around it.
constexpr int64_t kWordBytes = 4;

// Larger sizes are rounded up by at most 1/16, so that near ones share blocks.
int64_t Rounded(int64_t bytes) {
  const int64_t step = bytes <= kMaxExactBytes
                           ? kWordBytes
                           : int64_t{1} << (59 - __builtin_clzll(bytes));
  return std::max((bytes + step - 1) / step * step, kWordBytes);
}

}  // namespace

MemoryPool::Memory MemoryPool::Allocate(int64_t wanted) {
  const int64_t bytes = Rounded(wanted);
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Block> block;
  // The block dropped last comes first, so that the trips of a loop get the
  // same addresses and a graph needs no update.
  if (const auto [first, end] = kept_.equal_range(bytes); first != end) {
    const auto last = std::prev(end);
    if (last->second->is_shared) {
      Check(Driver().cuCtxSynchronize(), "finish its work");
      for (auto& [size, each] : kept_) each->is_shared = false;
    }
    block = std::move(kept_.extract(last).mapped());
    kept_bytes_ -= bytes;
  } else {
    if (kept_.size() > kMaxKeptBlocks)
      FreeUntil(kept_bytes_, kMaxKeptBlocks / 2);
    block.reset(new Block{0, bytes});
    CUresult result = Driver().cuMemAlloc(&block->address, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      FreeUntil(0, 0);
      result = Driver().cuMemAlloc(&block->address, bytes);
    }
    Check(result, ("allocate " + std::to_string(wanted) + " bytes").c_str());
  }
  bytes_in_use_ += bytes;
  return Memory(block.release(), {this});
}

void MemoryPool::Take(Block* block) {
  if (IsForked()) return;  // Another thread may have held the lock.
  const std::lock_guard lock(mutex_);
  bytes_in_use_ -= block->bytes;
  kept_bytes_ += block->bytes;
  kept_.emplace(block->bytes, block);
}

void MemoryPool::Trim() {
  const std::lock_guard lock(mutex_);
  if (kept_bytes_ > max_kept_bytes_) FreeUntil(max_kept_bytes_, kMaxKeptBlocks);
}

void MemoryPool::FreeUntil(int64_t bytes, size_t blocks) {
  stream_.Flush();
  Check(Driver().cuCtxSynchronize(), "finish its work");
  while (kept_bytes_ > bytes || kept_.size() > blocks) {
    const auto node = kept_.extract(kept_.begin());
    kept_bytes_ -= node.key();
    Check(Driver().cuMemFree(node.mapped()->address), "free memory");
  }
}

int64_t MemoryPool::bytes_in_use() {
  const std::lock_guard lock(mutex_);
  return bytes_in_use_;
}

}  // namespace xla::cuda
