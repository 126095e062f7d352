#include <algorithm>
#include <list>
#include <tuple>

#include "xla/cuda/library_api.h"
#include "xla/cuda/routines.h"
#include "xla/cuda/shared_library.h"

namespace xla::cuda {
namespace {

constexpr size_t kMaxPlans = 32;

void CheckFft(int status) {
  CheckLibrary(status, kCufftNoMemory, "cuFFT's transform");
}

struct Plan {
  using Key = std::tuple<int, long long, long long>;  // Type, points and lines.

  Key key;
  int handle = 0;
  size_t work_bytes = 0;
};

class Fft {
 public:
  explicit Fft(Device& device) : device_(device) {
    const SharedLibrary library({"libcufft.so.12", "libcufft.so.11"},
                                "a Fourier transform on the GPU needs cuFFT; "
                                "pip install nvidia-cufft");
    XLA_CUFFT_FUNCTIONS(XLA_BIND_FUNCTION)
  }

  const Plan& PlanFor(const Plan::Key& key, int64_t in_length,
                      int64_t out_length) {
    const auto found =
        std::find_if(plans_.begin(), plans_.end(),
                     [&](const Plan& plan) { return plan.key == key; });
    if (found != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, found);
      return plans_.front();
    }
    if (plans_.size() == kMaxPlans) {
      device_.stream.Synchronize();  // It may be in use.
      cufftDestroy(plans_.back().handle);
      plans_.pop_back();
    }
    Plan plan{key};
    auto [type, points, lines] = key;
    CheckFft(cufftCreate(&plan.handle));
    try {
      // The work area comes from the pool, for each transform.
      CheckFft(cufftSetAutoAllocation(plan.handle, 0));
      CheckFft(cufftMakePlanMany64(plan.handle, 1, &points, nullptr, 1,
                                   in_length, nullptr, 1, out_length, type,
                                   lines, &plan.work_bytes));
      CheckFft(cufftSetStream(plan.handle, device_.stream.Flush()));
    } catch (const Error&) {
      cufftDestroy(plan.handle);
      throw;
    }
    return plans_.emplace_front(plan);
  }

  XLA_CUFFT_FUNCTIONS(XLA_DECLARE_FUNCTION)

 private:
  Device& device_;
  std::list<Plan> plans_;  // The one last used comes first.
};

}  // namespace

void Fourier(Device& device, Precision precision, Transform transform,
             OperandReader operands) {
  const Operand in = operands.Next(), out = operands.Next();
  const int last = in.rank - 1;
  if (in.Count(last) == 0) return;
  const bool is_double = precision == Precision::kDouble;
  int type = is_double ? kCufftZ2Z : kCufftC2C;
  if (transform == Transform::kFromReal) {
    type = is_double ? kCufftD2Z : kCufftR2C;
  } else if (transform == Transform::kToReal) {
    type = is_double ? kCufftZ2D : kCufftC2R;
  }
  const int64_t points = std::max(in.shape[last], out.shape[last]);
  const int sign =
      transform == Transform::kForward ? kCufftForward : kCufftInverse;

  With<Fft>(device, [&](Fft& fft) {
    const Plan& plan = fft.PlanFor({type, points, in.Count(last)},
                                   in.shape[last], out.shape[last]);
    const DeviceMemory work = device.pool.Allocate(plan.work_bytes);
    CheckFft(fft.cufftSetWorkArea(plan.handle,
                                  reinterpret_cast<void*>(work->address)));
    device.stream.Flush();
    if (transform == Transform::kFromReal) {
      const auto run = is_double ? fft.cufftExecD2Z : fft.cufftExecR2C;
      CheckFft(run(plan.handle, in.data, out.data));
    } else if (transform == Transform::kToReal) {
      const auto run = is_double ? fft.cufftExecZ2D : fft.cufftExecC2R;
      CheckFft(run(plan.handle, in.data, out.data));
    } else {
      const auto run = is_double ? fft.cufftExecZ2Z : fft.cufftExecC2C;
      CheckFft(run(plan.handle, in.data, out.data, sign));
    }
  });
}

}  // namespace xla::cuda
