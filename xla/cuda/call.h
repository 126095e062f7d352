// One call of a compiled function that uses the GPU.

#ifndef XLA_CUDA_CALL_H_
#define XLA_CUDA_CALL_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "xla/cuda/device.h"
#include "xla/cuda/mirrors.h"
#include "xla/cuda/module.h"

namespace xla::cuda {

// The kernels of a compiled function. Each GPU loads them on first use.
class Program {
 public:
  Program(std::string ptx, int kernel_count)
      : ptx_(std::move(ptx)), kernel_count_(kernel_count) {}

  std::shared_ptr<const Module> On(Device& device);

 private:
  const std::string ptx_;
  const int kernel_count_;
  std::mutex mutex_;
  std::map<int, std::shared_ptr<const Module>> modules_;  // By ordinal.
};

// The device's context is current for as long as it lives, and when it ends the
// GPU has finished with the caller's memory.
class Call {
 public:
  // `poll` lets the host's other threads run, and throws to stop the call.
  Call(Device& device, Program& program, std::function<void()> poll);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  Device& device() const { return device_; }
  Mirrors& mirrors() { return mirrors_; }

  // One that is `in_loop` may be held back until some trips have ended.
  void Launch(int kernel, int64_t blocks, int threads, const int64_t* words,
              int count, bool in_loop);
  // To be told of work that goes on the stream by other means.
  void NoteWork();
  void EndTrip();
  // Until the GPU has done all that it was given.
  void Wait();

 private:
  Device& device_;
  const ContextScope scope_;
  Program& program_;
  const std::function<void()> poll_;
  const int64_t earlier_failures_;
  std::shared_ptr<const Module> module_;
  Mirrors mirrors_;
  Event latest_, batches_[2];
  bool is_busy_ = true;  // Another library may have made the stream wait.
  int64_t launches_ = 0, trips_ = 0;  // Since the last batch.
  int64_t batch_count_ = 0;
};

}  // namespace xla::cuda

#endif  // XLA_CUDA_CALL_H_
