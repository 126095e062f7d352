// Memory on a GPU, kept for reuse because the driver takes long to allocate it
// and waits for the whole GPU to free it.

#ifndef XLA_CUDA_MEMORY_POOL_H_
#define XLA_CUDA_MEMORY_POOL_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "xla/cuda/stream.h"

namespace xla::cuda {

// Memory may be dropped as soon as the last work on it has been added to the
// stream: whoever takes it next adds theirs later. Any thread may drop it, with
// or without a context.
class MemoryPool {
 public:
  struct Block {
    CUdeviceptr address;  // A multiple of 256.
    int64_t bytes;
    // Set it if other streams may use the block. It is then not reused until
    // they have finished.
    bool is_shared = false;
  };
  struct Returner {
    void operator()(Block* block) const { pool->Take(block); }
    MemoryPool* pool;
  };
  using Memory = std::unique_ptr<Block, Returner>;

  MemoryPool(Stream& stream, int64_t max_kept_bytes)
      : stream_(stream), max_kept_bytes_(max_kept_bytes) {}

  // These two need the context. Allocate() throws OutOfMemory, or an Error.
  Memory Allocate(int64_t bytes);
  // Frees what is kept past the limit.
  void Trim();

  int64_t bytes_in_use();

 private:
  void Take(Block* block);
  void FreeUntil(int64_t bytes, size_t blocks);

  Stream& stream_;
  const int64_t max_kept_bytes_;
  std::mutex mutex_;                                     // Guards what follows.
  std::multimap<int64_t, std::unique_ptr<Block>> kept_;  // By size.
  int64_t kept_bytes_ = 0;
  int64_t bytes_in_use_ = 0;
};

using DeviceMemory = MemoryPool::Memory;

}  // namespace xla::cuda

#endif  // XLA_CUDA_MEMORY_POOL_H_
