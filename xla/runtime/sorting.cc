#include "xla/runtime/sorting.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <new>
#include <numeric>
#include <type_traits>
#include <vector>

#include "xla/runtime/allocating.h"
#include "xla/runtime/buckets.h"
#include "xla/runtime/fp_scope.h"
#include "xla/runtime/parallel.h"
#include "xla/runtime/routine.h"
#include "xla/runtime/symbols.h"

namespace xla {
namespace {

// Elements sorted between two polls: about 100 us of work (estimate).
constexpr int64_t kElementsPerPoll = 1 << 14;
// Elements from which threads share the lines: about 10 us of work (estimate).
constexpr int64_t kElementsForThreads = 1 << 11;
// The shortest lines that gain from buckets, and the elements to aim for in
// each, when sorting and when selecting. Measured on Zen 3, with NumPy 2.4.
constexpr int64_t kMinToSortInBuckets = 1 << 15, kSortedBucket = 80;
constexpr int64_t kMinToSelectInBuckets = 1 << 10, kSelectedBucket = 16;
// Likewise, the shortest line whose order is found by sorting words.
constexpr int64_t kMinToPack = 64;
// A stable sort is quick if the keys change direction less often than this.
constexpr int64_t kLongRun = 32;
// The pairs of neighbours that tell, and the least distance between them.
constexpr int64_t kSample = 128, kMinStep = 2;

// The functions below give this to leave a line to the Sorter's own.
constexpr Status kDeclined = kFirstCheck;

Status FromSort(int result) { return result < 0 ? kOutOfMemory : kOk; }

// Calls `work` with the keys as their own type, if that is a plain number.
template <typename Work>
Status WithType(const Sorter& sorter, const void* keys, Work work) {
  const auto as = [&](auto... zeros) {
    Status status = kDeclined;
    ((sizeof(zeros) == sorter.size
          ? status = work(static_cast<const decltype(zeros)*>(keys))
          : kOk),
     ...);
    return status;
  };
  switch (sorter.kind) {
    case 'f':
      return as(float{}, double{});
    case 'i':
      return as(int8_t{}, int16_t{}, int32_t{}, int64_t{});
    case 'u':
      return as(uint8_t{}, uint16_t{}, uint32_t{}, uint64_t{});
    default:
      return kDeclined;
  }
}

// Copies out the buckets that remain, in order, each sorted.
template <typename T>
Status SortBuckets(Buckets& buckets, const Sorter& sorter, const T* keys,
                   T* sorted) {
  const auto move = [=](int64_t from, int64_t to) { sorted[to] = keys[from]; };
  if (const Status status = buckets.Distribute(move)) return status;
  return buckets.ForEach([&](int64_t begin, int64_t end) {
    return FromSort(sorter.sort(sorted + begin, end - begin, nullptr));
  });
}

template <typename T>
Status SortInBuckets(Context* context, const Sorter& sorter, T* keys,
                     int64_t length) {
  if constexpr (std::is_floating_point_v<T>) {
    // Each sort treats -0.0 and the bits of NaN in its own way.
    const auto is_odd = [](T x) {
      return !(std::abs(x) > 0) && (x != 0 || std::signbit(x));
    };
    if (std::any_of(keys, keys + length, is_odd)) return kDeclined;
  }
  if (std::is_integral_v<T> && std::is_sorted(keys, keys + length)) return kOk;
  Buckets buckets(context, length, length / kSortedBucket);
  if (const Status status = buckets.Count(keys)) return status;
  if (buckets.IsLopsided()) return kDeclined;
  Context scratch;
  T* const sorted = AllocateOrThrow<T>(&scratch, length);
  const Status status = SortBuckets(buckets, sorter, keys, sorted);
  if (status == kOk) std::copy_n(sorted, length, keys);
  return status;
}

template <typename T>
Status SelectInBuckets(Context* context, const Sorter& sorter, const T* keys,
                       int64_t length, std::vector<int64_t>& ranks,
                       Context* scratch, char*& sorted) {
  Buckets buckets(context, length, length / kSelectedBucket);
  if (const Status status = buckets.Count(keys)) return status;
  buckets.KeepOnly(ranks);
  T* const kept = AllocateOrThrow<T>(scratch, buckets.total());
  sorted = reinterpret_cast<char*>(kept);
  return SortBuckets(buckets, sorter, keys, kept);
}

// A number of the key's width that sorts as it does, and is equal for ties.
template <typename T>
uint64_t Ordinal(T key) {
  constexpr uint64_t kSign = uint64_t{1} << (8 * sizeof(T) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    std::conditional_t<sizeof(T) == 8, int64_t, int32_t> bits;
    std::memcpy(&bits, &key, sizeof(T));
    const uint64_t magnitude = bits & (kSign - 1),
                   sign = bits >> (8 * sizeof(T) - 1);
    return key == key ? kSign + ((magnitude ^ sign) - sign) : 2 * kSign - 1;
  } else {
    return key + (std::is_signed_v<T> ? kSign : 0);
  }
}

int BitWidth(uint64_t x) { return x == 0 ? 0 : 64 - __builtin_clzll(x); }

// Finds the order of one line by sorting words, each of which has the leading
// bits of a key above its index. That puts ties in the stable order, so for an
// unstable Sorter it declines at the first tie.
template <typename T>
class PackedSort {
 public:
  PackedSort(const Sorter& sorter, const T* keys, int64_t length)
      : sorter_(sorter),
        keys_(keys),
        length_(length),
        index_bits_(BitWidth(length - 1)) {}

  Status Run(Context* context, int64_t* order) {
    if (index_bits_ > 31 || IsUnpromising()) return kDeclined;
    ChooseBits();
    const auto pack = [*this, order](int64_t from, int64_t to) {
      order[to] = Word((Ordinal(keys_[from]) - least_) >> shift_, from);
    };
    if (length_ < kMinToSortInBuckets) {
      for (int64_t i = 0; i < length_; ++i) pack(i, i);
      return Finish(order, order + length_);
    }
    Buckets buckets(context, length_, length_ / kSortedBucket);
    if (const Status status = buckets.Count(keys_)) return status;
    if (const Status status = buckets.Distribute(pack)) return status;
    return buckets.ForEach([&](int64_t begin, int64_t end) {
      return Finish(order + begin, order + end);
    });
  }

 private:
  // From a sample: whether the Sorter's own function is likely to be needed for
  // ties, or to be quick because the keys are in runs.
  bool IsUnpromising() const {
    const int64_t step = std::max(length_ / kSample, kMinStep);
    uint64_t least = -1, most = 0;
    int64_t count = 0, falls = 0, repeats = 0;
    for (int64_t i = 1; i < length_; i += step + count % 3, ++count) {
      const uint64_t ordinal = Ordinal(keys_[i]),
                     before = Ordinal(keys_[i - 1]);
      least = std::min(least, ordinal);
      most = std::max(most, ordinal);
      falls += ordinal < before;
      repeats += ordinal == before;
    }
    if (sorter_.is_stable)
      return std::min(falls, count - falls) <= count / kLongRun;
    const double n = length_, range = most - least;
    const bool may_be_permutation = range < n && range > 0.75 * n;
    return repeats > 0 || (n * n > 4 * range && !may_be_permutation);
  }

  // Wide integers are mostly small, so that their leading bits say nothing.
  void ChooseBits() {
    int width = 8 * sizeof(T);
    if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
      T least = keys_[0], most = least;
      for (int64_t i = 1; i < length_; ++i) {
        least = std::min(least, keys_[i]);
        most = std::max(most, keys_[i]);
      }
      least_ = Ordinal(least);
      width = BitWidth(Ordinal(most) - least_);
    }
    shift_ = std::max(width + index_bits_ - 63, 0);
  }

  int64_t Word(uint64_t key, int64_t index) const {
    return key << index_bits_ | index;
  }
  int64_t Index(int64_t word) const {
    return word & ((int64_t{1} << index_bits_) - 1);
  }

  // Sorts words, and leaves their indices. Those that agree in the leading bits
  // of their keys are sorted again, by the rest.
  Status Finish(int64_t* begin, int64_t* end, bool has_rest = true) const {
    if (sorter_.sort_words(begin, end - begin, nullptr) < 0)
      return kOutOfMemory;
    for (int64_t *run = begin, *next; run < end; run = next) {
      next = run + 1;
      while (next < end && (*next ^ *run) >> index_bits_ == 0) ++next;
      if (next - run > 1 && has_rest && shift_ > 0) {
        for (int64_t* word = run; word < next; ++word) {
          const uint64_t key = Ordinal(keys_[Index(*word)]) - least_;
          *word = Word(key & ((uint64_t{1} << shift_) - 1), Index(*word));
        }
        if (const Status status = Finish(run, next, false)) return status;
      } else if (next - run > 1 && !sorter_.is_stable) {
        return kDeclined;
      } else {
        for (int64_t* word = run; word < next; ++word) *word = Index(*word);
      }
    }
    return kOk;
  }

  const Sorter& sorter_;
  const T* const keys_;
  const int64_t length_;
  const int index_bits_;
  uint64_t least_ = 0;
  int shift_ = 0;  // The bits of a key that do not fit in a word.
};

// Calls `work(context, row, length)` for each line of `keys`.
template <typename Work>
Status ForEachLine(Context* context, const Operand& keys, Work work) {
  const int64_t rows = keys.Count(keys.rank - 1);
  const int64_t length = keys.shape[keys.rank - 1];
  const auto some = [&](Context* context, int64_t begin, int64_t end) {
    Status status = kOk;
    int64_t unpolled = 0;
    for (int64_t row = begin; row < end && length > 0 && !status; ++row) {
      if ((unpolled += length) >= kElementsPerPoll) {
        if (xla_poll(context) != kOk) return kInterrupted;
        unpolled = 0;
      }
      try {
        status = work(context, row, length);
      } catch (const std::bad_alloc&) {
        status = kOutOfMemory;
      }
    }
    return status;
  };
  const FpScope keeps_flags;  // Comparisons with NaN raise one.
  return rows == 1 || rows * length < kElementsForThreads
             ? some(context, 0, rows)
             : ParallelFor(context, rows, some);
}

}  // namespace

Status xla_sort(Context* context, const void* data, const int64_t* operands) {
  const Sorter& sorter = *static_cast<const Sorter*>(data);
  const Operand keys = OperandReader(operands).Next();
  // Buckets gain only through threads. A stable sort has shortcuts of its own.
  const bool is_shared =
      keys.Count(keys.rank - 1) == 1 && NumThreads() > 1 && !sorter.is_stable;
  return ForEachLine(
      context, keys, [&](Context* context, int64_t row, int64_t length) {
        char* const line = keys.At(row, keys.rank - 1);
        const auto in_buckets = [&](const auto* typed) {
          using T = std::decay_t<decltype(*typed)>;
          return SortInBuckets(context, sorter, const_cast<T*>(typed), length);
        };
        const Status status = !is_shared || length < kMinToSortInBuckets
                                  ? kDeclined
                                  : WithType(sorter, line, in_buckets);
        return status == kDeclined
                   ? FromSort(sorter.sort(line, length, nullptr))
                   : status;
      });
}
XLA_REGISTER_SYMBOL(xla_sort);

Status xla_argsort(Context* context, const void* data,
                   const int64_t* operands) {
  const Sorter& sorter = *static_cast<const Sorter*>(data);
  OperandReader reader(operands);
  const Operand keys = reader.Next(), orders = reader.Next();
  // Narrow keys have a stable sort by radix. Lines with ties come together.
  std::atomic<bool> packs = sorter.size >= 4;
  return ForEachLine(
      context, keys, [&](Context* context, int64_t row, int64_t length) {
        char* const line = keys.At(row, keys.rank - 1);
        int64_t* const order = orders.At<int64_t>(row, orders.rank - 1);
        if (length >= kMinToPack && packs) {
          const Status status = WithType(sorter, line, [&](const auto* typed) {
            return PackedSort(sorter, typed, length).Run(context, order);
          });
          if (status != kDeclined) return status;
          if (!sorter.is_stable) packs = false;
        }
        std::iota(order, order + length, 0);
        return FromSort(sorter.argsort(line, order, length, nullptr));
      });
}
XLA_REGISTER_SYMBOL(xla_argsort);

Status xla_select(Context* context, const void* data, const int64_t* operands) {
  const Sorter& sorter = *static_cast<const Sorter*>(data);
  OperandReader reader(operands);
  const Operand keys = reader.Next(), ranks = reader.Next(),
                out = reader.Next();
  const int64_t count = ranks.shape[ranks.rank - 1];
  return ForEachLine(
      context, keys, [&](Context* context, int64_t row, int64_t length) {
        const char* const line = keys.At(row, keys.rank - 1);
        std::vector<int64_t> places(count);
        for (int64_t k = 0; k < count; ++k) {
          const int64_t rank = *ranks.At<int64_t>(row * count + k, ranks.rank);
          places[k] = std::clamp<int64_t>(rank, 0, length - 1);
        }
        Context scratch;
        char* sorted = nullptr;
        const auto in_buckets = [&](const auto* typed) {
          return SelectInBuckets(context, sorter, typed, length, places,
                                 &scratch, sorted);
        };
        Status status = length < kMinToSelectInBuckets
                            ? kDeclined
                            : WithType(sorter, line, in_buckets);
        if (status == kDeclined) {
          sorted = AllocateOrThrow<char>(&scratch, length * sorter.size);
          std::copy_n(line, length * sorter.size, sorted);
          status = FromSort(sorter.sort(sorted, length, nullptr));
        }
        for (int64_t k = 0; k < count && status == kOk; ++k) {
          std::copy_n(sorted + places[k] * sorter.size, sorter.size,
                      out.At(row * count + k, out.rank));
        }
        return status;
      });
}
XLA_REGISTER_SYMBOL(xla_select);

}  // namespace xla
