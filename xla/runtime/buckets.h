// Divides a long line of numbers among ranges of value, so that each range can
// be sorted alone: in cache, on any thread, or not at all if nobody needs it.
//
//   Buckets buckets(context, length, count);
//   buckets.Count(keys);
//   buckets.Distribute([&](int64_t i, int64_t to) { out[to] = keys[i]; });
//   buckets.ForEach([&](int64_t begin, int64_t end) { return Sort(...); });
//
// Equal numbers share a bucket and keep their order, and NaN goes in the last.
// Nothing depends on the thread count. Keys that change meanwhile spoil the
// order, but no access goes out of bounds.

#ifndef XLA_RUNTIME_BUCKETS_H_
#define XLA_RUNTIME_BUCKETS_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "xla/runtime/allocating.h"
#include "xla/runtime/context.h"
#include "xla/runtime/parallel.h"

namespace xla {

class Buckets {
 public:
  // There will be about `wanted` buckets. Throws std::bad_alloc.
  Buckets(Context* context, int64_t length, int64_t wanted)
      : context_(context),
        length_(length),
        count_(std::clamp<int64_t>(wanted, 4, kMaxBuckets)),
        chunks_(std::clamp<int64_t>(
            length / kMinChunk, 1,
            std::max<int64_t>(NumThreads(), length / kMaxChunk))),
        labels_(AllocateOrThrow<uint16_t>(&scratch_, length)),
        counts_(chunks_ * count_),
        starts_(count_ + 1) {}

  template <typename T>
  Status Count(const T* keys) {
    const auto [low, scale] = Scale(keys);
    const Status status =
        ForEachChunk([&, low = low, scale = scale](int64_t* counts,
                                                   int64_t begin, int64_t end) {
          const double last = count_ - 1;
          uint16_t* const labels = labels_;
          for (int64_t i = begin; i < end; ++i) {
            const double place = (keys[i] - low) * scale + 1;
            labels[i] = std::max(std::min(last, place), 0.0);
          }
          // In one loop, each key's load would wait for the last count's store.
          for (int64_t i = begin; i < end; ++i) ++counts[labels[i]];
        });
    for (int64_t bucket = 0; bucket < count_; ++bucket) {
      starts_[bucket + 1] = starts_[bucket];
      for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
        starts_[bucket + 1] += counts_[chunk * count_ + bucket];
      }
    }
    return status;
  }

  // Leaves out the buckets that hold none of these ranks, and changes each rank
  // to its position among the elements that remain.
  void KeepOnly(std::vector<int64_t>& ranks) {
    std::vector<int64_t> homes, starts(count_ + 1);
    for (const int64_t rank : ranks) {
      homes.push_back(std::upper_bound(starts_.begin(), starts_.end(), rank) -
                      starts_.begin() - 1);
      starts[homes.back() + 1] = Size(homes.back());
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (size_t k = 0; k < ranks.size(); ++k) {
      ranks[k] += starts[homes[k]] - starts_[homes[k]];
    }
    starts_ = std::move(starts);
  }

  int64_t total() const { return starts_.back(); }

  // Whether one bucket has so much that sorting the rest apart gains nothing.
  bool IsLopsided() const {
    for (int64_t bucket = 0; bucket < count_; ++bucket) {
      if (Size(bucket) > length_ / 4 * 3) return true;
    }
    return false;
  }

  // Calls `move(from, to)` for each element that remains. Call it only once.
  template <typename Move>
  Status Distribute(Move move) {
    for (int64_t bucket = 0; bucket < count_; ++bucket) {
      int64_t next = starts_[bucket];
      for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
        int64_t& cursor = counts_[chunk * count_ + bucket];
        next += std::exchange(cursor, Size(bucket) > 0 ? next : -1);
      }
    }
    return ForEachChunk([&](int64_t* cursors, int64_t begin, int64_t end) {
      const uint16_t* const labels = labels_;
      const Move own = move;
      for (int64_t i = begin; i < end; ++i) {
        if (int64_t& cursor = cursors[labels[i]]; cursor >= 0) own(i, cursor++);
      }
    });
  }

  // Calls `work(begin, end)` with the positions of each bucket that remains.
  template <typename Work>
  Status ForEach(Work work) const {
    return Share(count_, [&](int64_t bucket) {
      return Size(bucket) > 0 ? work(starts_[bucket], starts_[bucket + 1])
                              : kOk;
    });
  }

 private:
  // More places to write to would not stay in the cache (estimate).
  static constexpr int64_t kMaxBuckets = 2048;
  // Elements that have counts of their own: from some 50 us to 10 ms of work.
  static constexpr int64_t kMinChunk = 1 << 14, kMaxChunk = 1 << 22;
  // The buckets span a sample, but for this many of its ends.
  static constexpr int kSample = 128, kOutliers = 1;

  int64_t Size(int64_t bucket) const {
    return starts_[bucket + 1] - starts_[bucket];
  }

  // The start of the second bucket, and buckets per unit. Both are finite.
  template <typename T>
  std::pair<double, double> Scale(const T* keys) const {
    double sample[kSample];
    int size = 0;
    for (int k = 0; k < kSample; ++k) {
      // Even steps could all fall on one phase of a pattern.
      const int64_t step = length_ / kSample;
      sample[size] = keys[k * step + k * k % std::max<int64_t>(step, 1)];
      size += std::isfinite(sample[size]);
    }
    if (size <= 2 * kOutliers) return {0, 1};
    std::nth_element(sample, sample + kOutliers, sample + size);
    const double low = sample[kOutliers];
    std::nth_element(sample, sample + size - 1 - kOutliers, sample + size);
    const double width = sample[size - 1 - kOutliers] - low;
    return {low, std::clamp((count_ - 3) / (width + 1e-290), 1e-300, 1e300)};
  }

  template <typename Task>
  Status Share(int64_t count, Task task) const {
    const auto some = [&](Context* context, int64_t begin, int64_t end) {
      Status status = chunks_ > 1 ? xla_poll(context) : kOk;
      for (int64_t i = begin; i < end && status == kOk; ++i) status = task(i);
      return status;
    };
    return chunks_ > 1 ? ParallelFor(context_, count, some)
                       : some(context_, 0, count);
  }

  template <typename Work>
  Status ForEachChunk(Work work) {
    return Share(chunks_, [&](int64_t chunk) {
      work(&counts_[chunk * count_], length_ * chunk / chunks_,
           length_ * (chunk + 1) / chunks_);
      return kOk;
    });
  }

  Context* const context_;
  Context scratch_;
  const int64_t length_, count_, chunks_;
  uint16_t* const labels_;       // The bucket of each element.
  std::vector<int64_t> counts_;  // By chunk and bucket; later, where to write.
  std::vector<int64_t> starts_;
};

}  // namespace xla

#endif  // XLA_RUNTIME_BUCKETS_H_
