// The emulated GPU's memory. Its addresses are not valid on the host, and it
// faults on any access that is out of bounds, misaligned or part of a race.

#ifndef TESTS_CUDA_EMULATOR_MEMORY_H_
#define TESTS_CUDA_EMULATOR_MEMORY_H_

#include <cstdint>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace emulator {

struct Fault : std::runtime_error {
  using runtime_error::runtime_error;
};

// Who is running. A phase ends with each barrier, block and launch.
struct Moment {
  uint32_t launch_phase = 0, block_phase = 0, phase = 0;
  uint16_t thread = 0;
  bool spins = false;  // Whether plain loads may feed a compare-and-swap.
};

enum class Use : uint8_t { kRead, kReadOnly, kWrite, kAtomic };

class Region {
 public:
  // New memory holds a pattern that is a NaN in every floating-point type.
  explicit Region(size_t bytes) : bytes_(bytes, '\xfe') {
    for (size_t i = 1; i < bytes; i += 2) bytes_[i] = '\xff';
  }

  size_t size() const { return bytes_.size(); }

  char* At(uint64_t offset, uint64_t size) {
    if (offset > bytes_.size() || size > bytes_.size() - offset) {
      throw Fault("access to " + std::to_string(size) + " bytes at " +
                  std::to_string(static_cast<int64_t>(offset)) + " of " +
                  std::to_string(bytes_.size()));
    }
    return bytes_.data() + offset;
  }

  // For a thread. Several may write one value to one place.
  char* Touch(uint64_t offset, int size, Use use, const Moment& now,
              const void* written) {
    char* const data = At(offset, size);
    if (offset % size != 0) throw Fault("misaligned access");
    history_.resize(bytes_.size());
    const bool is_same = written && std::memcmp(data, written, size) == 0;
    for (int i = 0; i < size; ++i)
      Note(history_[offset + i], use, now, is_same);
    return data;
  }

 private:
  static constexpr uint16_t kSeveral = 0xffff;

  struct Access {
    bool IsUnordered(const Moment& now) const {
      return phase >= now.launch_phase &&
             (phase < now.block_phase ||
              (phase == now.phase && thread != now.thread));
    }
    void Add(Use how, const Moment& now) {
      if (phase >= now.launch_phase && phase < now.block_phase) return;
      thread =
          phase == now.phase && thread != now.thread ? kSeveral : now.thread;
      phase = now.phase;
      use = how;
    }

    uint32_t phase = 0;
    uint16_t thread = 0;
    Use use = Use::kRead;
  };

  struct History {
    Access read, write;
  };

  static void Note(History& past, Use use, const Moment& now, bool is_same) {
    const bool follows_atomic = past.write.use == Use::kAtomic;
    if (use == Use::kRead || use == Use::kReadOnly) {
      if (use == Use::kReadOnly && past.write.phase >= now.launch_phase) {
        throw Fault("the read-only cache reads what the kernel wrote");
      }
      if (past.write.IsUnordered(now) && !(follows_atomic && now.spins)) {
        throw Fault("race: a read follows another thread's write");
      }
      return past.read.Add(use, now);
    }
    if (past.read.use == Use::kReadOnly &&
        past.read.phase >= now.launch_phase) {
      throw Fault("the kernel writes what the read-only cache read");
    }
    if (past.read.IsUnordered(now) && !(use == Use::kAtomic && now.spins)) {
      throw Fault("race: a write follows another thread's read");
    }
    if (past.write.IsUnordered(now) &&
        !(use == Use::kAtomic ? follows_atomic : is_same)) {
      throw Fault("race: two threads write one place");
    }
    past.write.Add(use, now);
  }

  std::vector<char> bytes_;
  std::vector<History> history_;
};

// An address is a tag, the number of a region, and an offset from kStart.
class AddressSpace {
 public:
  static constexpr uint64_t kStart = 1 << 20 | 256;
  static constexpr int kOffsetBits = 32, kTagShift = 56;

  explicit AddressSpace(uint64_t tag) : base_(tag << kTagShift) {}

  uint64_t Allocate(size_t bytes) {
    regions_.push_back(std::make_unique<Region>(bytes));
    return base_ + ((regions_.size() - 1) << kOffsetBits) + kStart;
  }

  void Free(uint64_t address) {
    Find(address);
    if (Offset(address) != 0) throw Fault("free of part of an allocation");
    regions_[(address - base_) >> kOffsetBits].reset();
  }

  Region& Find(uint64_t address) {
    const uint64_t number = (address - base_) >> kOffsetBits;
    if (number >= regions_.size() || regions_[number] == nullptr) {
      throw Fault("access to memory that is freed, or not this GPU's");
    }
    return *regions_[number];
  }

  static uint64_t Offset(uint64_t address) {
    return static_cast<uint32_t>(address) - kStart;
  }

  char* At(uint64_t address, uint64_t size) {
    return Find(address).At(Offset(address), size);
  }

 private:
  uint64_t base_;
  std::vector<std::unique_ptr<Region>> regions_;
};

}  // namespace emulator

#endif  // TESTS_CUDA_EMULATOR_MEMORY_H_
