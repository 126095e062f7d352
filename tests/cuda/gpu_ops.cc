// An op whose GPU kernel goes through the driver, so that the emulator runs it.

#include <dlfcn.h>

#include <cstdint>

#include "xla/ops/api/op.h"

using namespace xla::op;

REGISTER_OP("Shift")
    .Attr("T: {int32, double}")
    .Attr("by: int")
    .Input("x: T")
    .Output("y: T")
    .SetShapeFn(UnchangedShape);

struct Shift {
  explicit Shift(const Attrs& attrs) : by(attrs.GetAttr<int64_t>("by")) {
    OP_REQUIRES(by >= 0, InvalidArgument("by is negative"));
  }
  int32_t by;
};

template <typename T>
struct ShiftOnCpu : Shift {
  using Shift::Shift;
  void Compute(KernelContext& context) const {
    T* y = context.Output(0).flat<T>().data();
    for (const T x : context.Input(0).flat<T>()) *y++ = x + by;
  }
};

constexpr char kPtx[] = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry shift(.param .u64 x, .param .u64 y, .param .u32 by) {
  .reg .b32 %r<3>;
  .reg .b64 %rd<3>;
  mov.u32 %r0, %ctaid.x;
  ld.param.b64 %rd0, [x];
  ld.param.b64 %rd1, [y];
  ld.param.b32 %r1, [by];
  mad.wide.u32 %rd0, %r0, 4, %rd0;
  mad.wide.u32 %rd1, %r0, 4, %rd1;
  ld.b32 %r2, [%rd0];
  add.s32 %r2, %r2, %r1;
  st.b32 [%rd1], %r2;
  ret;
})";

template <typename... Args>
void Driver(const char* name, Args... args) {
  void* const function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name);
  OP_REQUIRES(reinterpret_cast<int (*)(Args...)>(function)(args...) == 0,
              Internal(name, " failed"));
}

struct ShiftOnGpu : Shift {
  explicit ShiftOnGpu(const Attrs& attrs) : Shift(attrs) {
    void* module;
    Driver("cuModuleLoadDataEx", &module, kPtx, 0, nullptr, nullptr);
    Driver("cuModuleGetFunction", &kernel, module, "shift");
  }

  void Compute(KernelContext& context) const {
    const int32_t* x = context.Input(0).flat<int32_t>().data();
    int32_t *y = context.Output(0).flat<int32_t>().data(), amount = by;
    void* parameters[] = {&x, &y, &amount};
    const unsigned blocks = context.Input(0).size();
    Driver("cuLaunchKernel", kernel, blocks, 1, 1, 1, 1, 1, 0, context.stream(),
           parameters, nullptr);
  }

  void* kernel;
};

REGISTER_KERNEL_BUILDER(Name("Shift").TypeConstraint<int32_t>("T"),
                        ShiftOnCpu<int32_t>);
REGISTER_KERNEL_BUILDER(Name("Shift").TypeConstraint<double>("T"),
                        ShiftOnCpu<double>);
REGISTER_KERNEL_BUILDER(
    Name("Shift").Device(XLA_DEVICE_GPU).TypeConstraint<int32_t>("T"),
    ShiftOnGpu);
