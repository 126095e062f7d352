#include "xla/cuda/stream.h"

#include <chrono>
#include <thread>
#include <utility>

#include "xla/cuda/error.h"

namespace xla::cuda {
namespace {

using Clock = std::chrono::steady_clock;

// A wait spins for the first, and then sleeps for the second at a time. So it
// ends at most about 1% late.
constexpr std::chrono::microseconds kSpin{20'000}, kNap{150};

}  // namespace

// It does not wait for the default stream, where other libraries work.
Stream::Stream() {
  Check(Driver().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING),
        "make a stream");
}

void Stream::Add(Launch launch) {
  const std::lock_guard lock(mutex_);
  held_.push_back(std::move(launch));
}

CUstream Stream::Flush() {
  Submit(false);
  return stream_;
}

void Stream::FlushRecurring() { Submit(true); }

void Stream::Submit(bool is_recurring) {
  const std::lock_guard lock(mutex_);
  const std::vector<Launch> launches = std::exchange(held_, {});
  try {
    if (is_recurring && launches.size() > 1 &&
        graphs_.Replay(launches, stream_)) {
      return;
    }
    for (const Launch& launch : launches) launch.Run(stream_);
  } catch (const std::exception& error) {
    ++failures_;
    last_failure_ = error.what();
    throw;
  }
}

void Stream::CheckNoFailureSince(int64_t failures) {
  const std::lock_guard lock(mutex_);
  if (failures_ != failures) throw Error(last_failure_);
}

void Stream::CopyToDevice(CUdeviceptr to, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  Check(Driver().cuMemcpyHtoDAsync(to, from, bytes, Flush()),
        "take an array from the host");
  Synchronize();
}

void Stream::CopyToHost(void* to, CUdeviceptr from, int64_t bytes) {
  if (bytes == 0) return;
  Check(Driver().cuMemcpyDtoHAsync(to, from, bytes, Flush()),
        "give an array to the host");
  Synchronize();
}

void Stream::Synchronize() {
  Check(Driver().cuStreamSynchronize(Flush()), "finish its work");
}

Event::~Event() {
  if (event_ != nullptr) Driver().cuEventDestroy(event_);
}

void Event::Record(Stream& stream) {
  if (event_ == nullptr) {
    Check(Driver().cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING),
          "make an event");
  }
  Check(Driver().cuEventRecord(event_, stream.Flush()), "record an event");
}

void Event::Wait(const std::function<void()>& poll) const {
  if (event_ == nullptr) return;
  const Clock::time_point start = Clock::now();
  CUresult result;
  while ((result = Driver().cuEventQuery(event_)) == CUDA_ERROR_NOT_READY) {
    poll();
    if (Clock::now() - start > kSpin) std::this_thread::sleep_for(kNap);
  }
  Check(result, "finish its work");
}

}  // namespace xla::cuda
