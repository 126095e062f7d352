// The one queue of work that numfuse has for a GPU, and marks in it.

#ifndef XLA_CUDA_STREAM_H_
#define XLA_CUDA_STREAM_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "xla/cuda/graph.h"
#include "xla/cuda/module.h"

namespace xla::cuda {

// Work runs in the order in which it is added, by whichever thread. Launches
// are held back until the next flush, so that they may go as one graph. Every
// method needs the context to be current.
class Stream {
 public:
  Stream();

  void Add(Launch launch);
  // Hands the driver what is held back, and gives the stream for further work.
  CUstream Flush();
  // The same, for launches that are likely to be seen again.
  void FlushRecurring();

  // These return when the copy is complete.
  void CopyToDevice(CUdeviceptr to, const void* from, int64_t bytes);
  void CopyToHost(void* to, CUdeviceptr from, int64_t bytes);
  void Synchronize();

  // A flush that fails may drop the launches of other threads. So each notes
  // failures() before it adds any, and checks it before it trusts a result.
  int64_t failures() const { return failures_; }
  void CheckNoFailureSince(int64_t failures);

 private:
  void Submit(bool is_recurring);

  CUstream stream_;
  std::atomic<int64_t> failures_{0};
  std::mutex mutex_;  // Guards what follows.
  std::vector<Launch> held_;
  GraphCache graphs_;
  std::string last_failure_;
};

// It must be made, used and destroyed while one context is current.
class Event {
 public:
  Event() = default;
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  void Record(Stream& stream);
  // Until the work before the last Record() is done, if there was one. It keeps
  // calling `poll`, which may throw.
  void Wait(const std::function<void()>& poll) const;

 private:
  CUevent event_ = nullptr;
};

}  // namespace xla::cuda

#endif  // XLA_CUDA_STREAM_H_
