// One kernel, as a custom op or, with -DAS_PYBIND11, as a pybind11 module.

#include <cstdint>

static void MovingSum(const double* x, double* out, int64_t n) {
  for (int64_t i = 0; i < n && i < 2; ++i) out[i] = x[i];
  for (int64_t i = 2; i < n; ++i) out[i] = x[i - 2] + x[i - 1] + x[i];
}

#ifdef AS_PYBIND11

#include "pybind11/numpy.h"

using Array = pybind11::array_t<double, pybind11::array::c_style>;

PYBIND11_MODULE(moving_sum, module) {
  module.def("moving_sum", [](const Array& x) {
    Array out(x.size());
    MovingSum(x.data(), out.mutable_data(), x.size());
    return out;
  });
}

#else

#include "xla/ops/api/op.h"

using namespace xla::op;

REGISTER_OP("MovingSum")
    .Input("x: float64")
    .Output("sums: float64")
    .SetShapeFn(UnchangedShape);

struct MovingSumOp {
  void Compute(KernelContext& context) const {
    const Span<const double> x = context.Input(0).flat<double>();
    MovingSum(x.begin(), context.Output(0).flat<double>().begin(), x.size());
  }
};

REGISTER_KERNEL_BUILDER(Name("MovingSum"), MovingSumOp);

#endif
