// What a kernel is given when it runs.
//
// A kernel is a class with `void Compute(KernelContext&) const`, and perhaps a
// constructor from `const Attrs&`. One object serves many calls with the same
// attrs, on several threads at once, and may run without the GIL.

#ifndef XLA_OPS_API_OP_KERNEL_H_
#define XLA_OPS_API_OP_KERNEL_H_

#include <cstdint>
#include <exception>
#include <mutex>
#include <new>
#include <string_view>

#include "xla/ops/api/abi.h"
#include "xla/ops/api/attrs.h"
#include "xla/ops/api/status.h"
#include "xla/ops/api/tensor.h"

namespace xla::op {

// Inputs and outputs are numbered with their lists flattened. No output
// overlaps an input.
class KernelContext : public Attrs {
 public:
  explicit KernelContext(XLA_KernelContext* raw) : Attrs(&raw->op), raw_(raw) {}

  int num_inputs() const { return raw_->input_count; }
  int num_outputs() const { return raw_->output_count; }
  int num_threads() const { return raw_->thread_count; }
  // For a GPU kernel: the cudaStream_t to which it must add its work.
  void* stream() const { return raw_->stream; }

  Tensor Input(int index) const {
    OP_REQUIRES(index >= 0 && index < num_inputs(),
                Internal("there is no input ", index));
    return Tensor(raw_->inputs[index]);
  }

  // An output that the shape function has set, or that has been allocated.
  MutableTensor Output(int index) const {
    OP_REQUIRES(index >= 0 && index < num_outputs(),
                Internal("there is no output ", index));
    OP_REQUIRES(
        raw_->outputs[index].rank >= 0,
        Internal("output ", index,
                 " has no shape: call SetOutput in "
                 "the shape function, or AllocateOutput in the kernel"));
    return MutableTensor(raw_->outputs[index]);
  }

  // The shape must agree with whatever the shape function has said.
  MutableTensor AllocateOutput(int index, const TensorShape& shape) {
    RequireSerial("AllocateOutput");
    internal::Succeeded(raw_->allocate_output(
        raw_, index, static_cast<int>(shape.size()), shape.data()));
    return Output(index);
  }

  // Unspecified elements from numfuse's buffer pool, for this call alone.
  template <typename T>
  Span<T> AllocateTemp(int64_t count) {
    RequireSerial("AllocateTemp");
    int64_t bytes;
    OP_REQUIRES(!__builtin_mul_overflow(count, sizeof(T), &bytes),
                std::bad_alloc());
    void* data = raw_->allocate_temp(raw_, bytes);
    internal::Succeeded(data != nullptr);
    return {static_cast<T*>(data), count};
  }

  // An element for a string output.
  String CopyString(std::string_view text) {
    char* data = AllocateTemp<char>(text.size()).data();
    return {{data, text.copy(data, text.size())}};
  }

  // Runs `body(begin, end)` on pieces that cover [0, count), on numfuse's
  // threads. How the range is cut varies, so results must not depend on it. If
  // pieces throw, this throws what the lowest did. A nested loop runs inline.
  template <typename Body>
  void ParallelFor(int64_t count, const Body& body) {
    if (is_parallel_) return body(int64_t{0}, count);
    Loop<Body> loop(body);
    is_parallel_ = true;
    const bool finished =
        raw_->parallel_for(raw_, count, Loop<Body>::Run, &loop);
    is_parallel_ = false;
    if (loop.error) std::rethrow_exception(loop.error);
    internal::Succeeded(finished);
  }

  // For a long kernel to call now and then: lets other Python threads run, and
  // throws after Ctrl-C. ParallelFor does so itself, between pieces.
  void Poll() { internal::Succeeded(is_parallel_ || raw_->poll(raw_)); }

 private:
  template <typename Body>
  struct Loop {
    explicit Loop(const Body& body) : body(body) {}

    static bool Run(void* closure, int64_t begin, int64_t end) noexcept {
      Loop& loop = *static_cast<Loop*>(closure);
      try {
        loop.body(begin, end);
        return true;
      } catch (...) {
        const std::lock_guard<std::mutex> lock(loop.mutex);
        if (!loop.error || begin < loop.error_at) {
          loop.error = std::current_exception();
          loop.error_at = begin;
        }
        return false;
      }
    }

    const Body& body;
    std::mutex mutex;  // Guards the next two.
    std::exception_ptr error;
    int64_t error_at = 0;
  };

  void RequireSerial(const char* function) const {
    OP_REQUIRES(!is_parallel_,
                Internal(function, " must not be called inside ParallelFor"));
  }

  XLA_KernelContext* raw_;
  bool is_parallel_ = false;
};

}  // namespace xla::op

#endif  // XLA_OPS_API_OP_KERNEL_H_
