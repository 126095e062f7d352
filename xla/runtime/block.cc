#include "xla/runtime/block.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <mutex>
#include <new>
#include <utility>

namespace xla {
namespace {

static_assert(offsetof(BlockHeader, reference_count) ==
              sizeof(BlockHeader) - 8);

constexpr int64_t kMaxBlock = int64_t{1} << 60;  // Keeps sums from overflowing.
constexpr int64_t kPage = 4096;
// In bytes: NumPy's own threshold for asking for huge pages.
constexpr int64_t kHugePageThreshold = 4 << 20;
// In bytes. A load waits for any recent store whose address is equal modulo
// 4 KiB, so successive large blocks start this far apart within a page. It
// visits all eight multiples of 512, about a store queue's reach (estimate).
constexpr int64_t kStagger = 5 * 512;
// Blocks per size class and thread; under 2 MiB a thread in all (estimate).
constexpr int kMaxCachedBlocks = 8;
// Keeps the pool's linear search short (estimate).
constexpr int kMaxPooledBlocks = 64;
// In bytes: where a few blocks overflow the pool, and each new one would have a
// huge page cleared for the sake of its header.
constexpr int64_t kMinReservedBlock = 32 << 20;
constexpr int kReserved = -1;  // The size class of such a block.

struct SizeClass {
  int index;
  int64_t capacity;
};

// Multiples of 64 up to 512, then four sizes per doubling.
constexpr SizeClass ClassOf(int64_t bytes) {
  const int64_t last_byte = std::max<int64_t>(bytes - 1, 0);
  const int step_bits = last_byte < 512 ? 6 : 61 - __builtin_clzll(last_byte);
  const int64_t steps = last_byte >> step_bits;
  return {static_cast<int>(4 * (step_bits - 6) + steps), (steps + 1)
                                                             << step_bits};
}

uintptr_t RoundUp(uintptr_t address, uintptr_t multiple) {
  return (address + multiple - 1) & ~(multiple - 1);
}

// A block whose data lies `offset` bytes past a multiple of `alignment`.
[[gnu::noinline]] BlockHeader* NewBlock(SizeClass size, int64_t alignment,
                                        int64_t offset) {
  void* allocation =
      std::malloc(sizeof(BlockHeader) + alignment + offset + size.capacity);
  if (allocation == nullptr) return nullptr;
  const uintptr_t start = RoundUp(
      reinterpret_cast<uintptr_t>(allocation) + sizeof(BlockHeader), alignment);
  if (size.capacity >= kHugePageThreshold && size.index != kReserved) {
    madvise(reinterpret_cast<void*>(start), size.capacity, MADV_HUGEPAGE);
  }
  auto* header = new (BlockHeader::Of(reinterpret_cast<void*>(start + offset)))
      BlockHeader;
  header->allocation = allocation;
  header->capacity = size.capacity;
  header->size_class = size.index;
  return header;
}

void DeleteBlocks(BlockHeader* list) {
  while (list != nullptr) {
    std::free(std::exchange(list, list->next)->allocation);
  }
}

// A thread's small free blocks. It has no destructor, so that reaching it needs
// no check for first use, and so that it still works while the thread exits.
class ThreadCache {
 public:
  BlockHeader* Take(SizeClass size) {
    BlockHeader* header = lists_[size.index];
    if (header != nullptr) {
      lists_[size.index] = header->next;
      --lengths_[size.index];
    } else {
      header = NewBlock(size, kBlockAlignment, 0);
    }
    in_use_ += header != nullptr;
    return header;
  }

  void Give(BlockHeader* header) {
    --in_use_;
    const int64_t index = header->size_class;
    if (lengths_[index] >= max_length_ && !Open()) {
      return std::free(header->allocation);
    }
    header->next = std::exchange(lists_[index], header);
    ++lengths_[index];
  }

  int64_t in_use() const { return in_use_; }

 private:
  static constexpr int kClasses = ClassOf(kMaxSmallBlock).index + 1;

  struct Closer {
    ~Closer() {
      cache->max_length_ = 0;
      for (BlockHeader*& list : cache->lists_) {
        DeleteBlocks(std::exchange(list, nullptr));
      }
    }
    ThreadCache* cache;
  };

  // Starts keeping blocks, until the thread exits. True the first time only.
  [[gnu::noinline]] bool Open() {
    if (std::exchange(opened_, true)) return false;
    thread_local Closer closer{this};
    max_length_ = kMaxCachedBlocks;
    return true;
  }

  BlockHeader* lists_[kClasses] = {};
  int lengths_[kClasses] = {};
  int max_length_ = 0;
  bool opened_ = false;
  int64_t in_use_ = 0;
};

thread_local ThreadCache thread_cache;

// Large free blocks, the most recently freed first. Its methods stay out of
// line to keep the path of small blocks short.
class Pool {
 public:
  [[gnu::noinline]] BlockHeader* Take(SizeClass size) {
    BlockHeader* header = TakePooled(size);
    if (header == nullptr) {
      const int64_t offset = blocks_made_++ * kStagger % kPage;
      header = NewBlock(size, kPage, offset);
      if (header == nullptr) {
        Trim(0);
        header = NewBlock(size, kPage, offset);
      }
    }
    in_use_ += header != nullptr;
    return header;
  }

  BlockHeader* Reserve(int64_t bytes) {
    BlockHeader* header = NewBlock({kReserved, bytes}, kBlockAlignment, 0);
    in_use_ += header != nullptr;
    return header;
  }

  [[gnu::noinline]] void Give(BlockHeader* header) {
    --in_use_;
    if (header->capacity > kMaxPooledBytes || header->size_class == kReserved) {
      return std::free(header->allocation);
    }
    Trim(kMaxPooledBlocks, header);
  }

  BlockStats Stats() {
    std::lock_guard lock(mutex_);
    BlockStats stats{0, in_use_, 0, 0};
    for (BlockHeader* block = list_; block != nullptr; block = block->next) {
      ++stats.pooled_blocks;
      stats.pooled_bytes += block->capacity;
    }
    return stats;
  }

  std::mutex& mutex() { return mutex_; }

 private:
  BlockHeader* TakePooled(SizeClass size) {
    std::lock_guard lock(mutex_);
    for (BlockHeader** link = &list_; *link != nullptr; link = &(*link)->next) {
      if ((*link)->size_class == size.index) {
        return std::exchange(*link, (*link)->next);
      }
    }
    return nullptr;
  }

  // Adds `newest`, if given, then frees the oldest blocks that do not fit.
  void Trim(int max_blocks, BlockHeader* newest = nullptr) {
    std::unique_lock lock(mutex_);
    if (newest != nullptr) newest->next = std::exchange(list_, newest);
    BlockHeader** link = &list_;
    for (int64_t blocks = 0, bytes = 0; *link != nullptr;
         link = &(*link)->next) {
      bytes += (*link)->capacity;
      if (++blocks > max_blocks || bytes > kMaxPooledBytes) break;
    }
    BlockHeader* surplus = std::exchange(*link, nullptr);
    lock.unlock();
    DeleteBlocks(surplus);
  }

  std::mutex mutex_;
  BlockHeader* list_ = nullptr;
  std::atomic<int64_t> in_use_ = 0;
  std::atomic<int64_t> blocks_made_ = 0;
};

Pool pool;

// A child must not inherit the lock from a thread that it does not have.
[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { pool.mutex().lock(); }, [] { pool.mutex().unlock(); },
                   [] { pool.mutex().unlock(); });

void* Started(BlockHeader* header, int64_t bytes) {
  if (header == nullptr) return nullptr;
  header->bytes = bytes;
  header->reference_count = 1;
  return header->data();
}

}  // namespace

void* AllocateBlock(int64_t bytes) {
  if (bytes < 0 || bytes > kMaxBlock) return nullptr;
  const SizeClass size = ClassOf(bytes);
  BlockHeader* header =
      bytes <= kMaxSmallBlock ? thread_cache.Take(size) : pool.Take(size);
  return Started(header, bytes);
}

void* ReserveBlock(int64_t bytes) {
  if (bytes < kMinReservedBlock || bytes > kMaxBlock)
    return AllocateBlock(bytes);
  return Started(pool.Reserve(bytes), bytes);
}

void FreeBlock(void* data) {
  BlockHeader* header = BlockHeader::Of(data);
  if (header->capacity <= kMaxSmallBlock) {
    thread_cache.Give(header);
  } else {
    pool.Give(header);
  }
}

BlockStats GetBlockStats() {
  BlockStats stats = pool.Stats();
  stats.small_in_use = thread_cache.in_use();
  return stats;
}

}  // namespace xla
