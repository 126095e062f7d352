#include "xla/cuda/call.h"

#include <climits>

#include "xla/cuda/error.h"

namespace xla::cuda {
namespace {

// A batch has at least so many launches, which pay for that of a graph
// (estimate). Its trips are a multiple of six, so that arrays that take turns
// in two or three places are where they were in the batch before.
constexpr int64_t kBatchLaunches = 24, kBatchTrips = 6;

}  // namespace

std::shared_ptr<const Module> Program::On(Device& device) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const Module>& module = modules_[device.ordinal];
  if (module == nullptr) {
    module = std::make_shared<Module>(device.context, ptx_, kernel_count_);
  }
  return module;
}

Call::Call(Device& device, Program& program, std::function<void()> poll)
    : device_(device),
      scope_(device.context),
      program_(program),
      poll_(std::move(poll)),
      earlier_failures_(device.stream.failures()),
      mirrors_(device, [this] { Wait(); }) {}

Call::~Call() {
  try {
    device_.stream.Synchronize();
  } catch (const std::exception&) {
    // A call that succeeds has waited already, so this one has an error.
  }
}

void Call::Launch(int kernel, int64_t blocks, int threads, const int64_t* words,
                  int count, bool in_loop) {
  if (blocks <= 0) return;
  if (blocks > INT_MAX) throw Error("an array is too large for one kernel");
  if (module_ == nullptr) module_ = program_.On(device_);
  device_.stream.Add({module_,
                      module_->kernel(kernel),
                      static_cast<unsigned>(blocks),
                      static_cast<unsigned>(threads),
                      {words, words + count}});
  if (!in_loop) device_.stream.Flush();
  NoteWork();
}

void Call::NoteWork() {
  is_busy_ = true;
  ++launches_;
  poll_();
}

// The host stays at most two batches ahead, so that Ctrl-C is prompt.
void Call::EndTrip() {
  if (++trips_ % kBatchTrips != 0 || launches_ < kBatchLaunches) return;
  launches_ = trips_ = 0;
  device_.stream.FlushRecurring();
  batches_[batch_count_ % 2].Record(device_.stream);
  batches_[++batch_count_ % 2].Wait(poll_);
}

void Call::Wait() {
  if (is_busy_) {
    latest_.Record(device_.stream);
    latest_.Wait(poll_);
    is_busy_ = false;
    launches_ = trips_ = 0;
  }
  device_.stream.CheckNoFailureSince(earlier_failures_);
}

}  // namespace xla::cuda
