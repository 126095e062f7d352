// Blocks: the memory of arrays that generated code makes.
//
// A block's data is 64-byte aligned and follows a header, whose last word is a
// reference count that generated code changes inline. Freed blocks are kept for
// reuse, because page faults on fresh memory can cost as much as the
// arithmetic: small ones by each thread, large ones in one bounded pool. Any
// thread may free any block.

#ifndef XLA_RUNTIME_BLOCK_H_
#define XLA_RUNTIME_BLOCK_H_

#include <cstdint>

namespace xla {

inline constexpr int64_t kBlockAlignment = 64;

// Set in the word that names an array's owner, if the array is a view of it.
inline constexpr int64_t kViewBit = 1;

// In bytes. Past this, a lock costs little beside filling the block (estimate).
inline constexpr int64_t kMaxSmallBlock = 32 << 10;

// In bytes: the most that the pool keeps. It holds the temporaries and results
// of a function over arrays of ten million doubles (estimate).
inline constexpr int64_t kMaxPooledBytes = int64_t{512} << 20;

struct alignas(kBlockAlignment) BlockHeader {
  static BlockHeader* Of(void* data) {
    return static_cast<BlockHeader*>(data) - 1;
  }
  void* data() { return this + 1; }

  BlockHeader* next;   // In a context's live list, or in a free list.
  BlockHeader** link;  // The pointer to this block in the live list.
  void* allocation;    // What malloc() returned.
  int64_t bytes;       // As requested.
  int64_t capacity;
  int64_t size_class;
  int64_t padding;
  int64_t reference_count;
};

// Returns the data of a block whose count is 1, or null if `bytes` is negative
// or there is no memory.
void* AllocateBlock(int64_t bytes);
// The same, for a block whose data will probably never be touched.
void* ReserveBlock(int64_t bytes);
void FreeBlock(void* data);

struct BlockStats {
  int64_t small_in_use;  // Allocated less freed, by this thread.
  int64_t large_in_use;
  int64_t pooled_blocks;
  int64_t pooled_bytes;
};

BlockStats GetBlockStats();

}  // namespace xla

#endif  // XLA_RUNTIME_BLOCK_H_
