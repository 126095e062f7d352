#include "xla/runtime/pacing.h"

#include <algorithm>
#include <array>
#include <memory>

#include "xla/runtime/parallel.h"

namespace xla {
namespace {

using Clock = std::chrono::steady_clock;

// A window outlasts the waking of a worker. In trips that are longer than the
// second time, forks and caches matter too little to try fewer threads.
constexpr std::chrono::microseconds kWindow{100}, kLongTrip{4000};
// Windows before the first trial, and between later ones: the pause doubles
// with each trial that fails, so that trials cost under 1% in the long run.
constexpr int kFirstPause = 6, kShortestPause = 32, kLongestPause = 1024;
// Fewer threads must save this share of the time, which is above the noise.
constexpr int kPercentToSave = 8;

// The paces that one thread has met lately. One that is displaced starts anew.
struct Paces {
  static constexpr int kBits = 8;
  struct Slot {
    uint64_t key = 0;
    Pace pace;
  };

  Pace& Find(uint64_t key, int most_threads) {
    Slot& slot = slots[key * 0x9E3779B97F4A7C15 >> (64 - kBits)];
    if (slot.key != key || slot.pace.most_threads() != most_threads) {
      slot = {key, Pace(most_threads)};
    }
    return slot.pace;
  }

  std::array<Slot, 1 << kBits> slots;
};

}  // namespace

Pace::Pace(int most_threads)
    : most_(most_threads),
      usual_(most_threads),
      tried_(most_threads),
      windows_left_(kFirstPause),
      pause_(kShortestPause) {}

int Pace::threads() const {
  return phase_ == kChanging || phase_ == kTrial ? tried_ : usual_;
}

void Pace::Record(int64_t work, std::chrono::nanoseconds spent) {
  work_ += std::min<int64_t>(work, int64_t{1} << 40);
  spent_ += spent;
  if (spent_ < kWindow) return;
  EndWindow();
  work_ = 0;
  spent_ = spent_.zero();
}

void Pace::EndWindow() {
  // In integers, because the caller's floating-point flags are live.
  const int64_t time =
      (std::min<int64_t>(spent_.count(), int64_t{1} << 34) << 20) / work_;
  switch (phase_) {
    case kSettled:
      if (--windows_left_ > 0) return;
      windows_left_ = 0;
      if (usual_ == most_ && spent_ > kLongTrip) return;
      break;
    case kBefore: {
      // Between the ends, trials go up and down in turn.
      const bool up = usual_ == 1 || (usual_ < most_ && tried_ < usual_);
      tried_ = up ? std::min(2 * usual_, most_) : usual_ / 2;
      usual_time_ = time;
      break;
    }
    case kTrial:
      trial_time_ = time;
      break;
    case kAfter: {
      // Beating the windows on both sides rules out a drift or an interruption.
      const int percent = tried_ < usual_ ? 100 - kPercentToSave : 100;
      if (100 * trial_time_ < percent * std::min(usual_time_, time)) {
        std::swap(usual_, tried_);  // The next trial goes the same way.
        pause_ = kShortestPause;
      }
      windows_left_ = pause_;
      pause_ = std::min(2 * pause_, kLongestPause);
      phase_ = kSettled;
      return;
    }
    default:
      break;
  }
  phase_ = static_cast<Phase>(phase_ + 1);
}

void xla_pace(Context* context, int64_t work) {
  Context::PacedTrip& trip = context->paced_trip;
  const int most = work > 0 ? NumThreads() : 1;
  if (most == 1 && trip.pace == nullptr) return;
  const Clock::time_point now = Clock::now();
  if (trip.pace != nullptr) trip.pace->Record(trip.work, now - trip.start);
  trip = {nullptr, work, now};
  context->thread_limit = kMaxThreads;
  if (most == 1) return;
  thread_local const auto paces = std::make_unique<Paces>();
  const auto place = reinterpret_cast<uint64_t>(__builtin_return_address(0));
  trip.pace = &paces->Find(place << 6 | __builtin_clzll(work), most);
  context->thread_limit = trip.pace->threads();
}

}  // namespace xla
