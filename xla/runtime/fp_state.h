// The thread's floating-point flags and control state.
//
// <cfenv> takes around a hundred cycles to change a flag on x86, which is too
// slow to do around every call, so there these use the registers directly.

#ifndef XLA_RUNTIME_FP_STATE_H_
#define XLA_RUNTIME_FP_STATE_H_

#include <cstdint>

#if !defined(__x86_64__)
#include <cfenv>
#endif

namespace xla {

// Flags, in NumPy's encoding.
inline constexpr int32_t kFpDivide = 1;
inline constexpr int32_t kFpOverflow = 2;
inline constexpr int32_t kFpUnderflow = 4;
inline constexpr int32_t kFpInvalid = 8;
inline constexpr int32_t kFpAll = 15;

#if defined(__x86_64__)

namespace internal {

// MXCSR and the x87 status word, which libm also raises flags in, agree here.
inline constexpr uint32_t kX86Flags = 0x1d;

inline uint32_t Mxcsr() {
  uint32_t value;
  asm volatile("stmxcsr %0" : "=m"(value) : : "memory");
  return value;
}

inline void SetMxcsr(uint32_t value) {
  asm volatile("ldmxcsr %0" : : "m"(value) : "memory");
}

inline uint32_t X87Status() {
  uint16_t value;
  asm volatile("fnstsw %0" : "=a"(value) : : "memory");
  return value;
}

}  // namespace internal

inline int32_t FpFlags() {
  const uint32_t bits = internal::Mxcsr() | internal::X87Status();
  return (bits >> 2 & 7) | (bits & 1) << 3;
}

inline void SetFpFlags(int32_t flags) {
  if (internal::X87Status() & internal::kX86Flags) asm volatile("fnclex");
  const uint32_t old = internal::Mxcsr();
  const uint32_t wanted =
      (old & ~internal::kX86Flags) | (flags & 7) << 2 | (flags >> 3 & 1);
  if (wanted != old) internal::SetMxcsr(wanted);
}

// Rounding and the treatment of subnormals.
struct FpControl {
  uint32_t mxcsr;
  uint16_t x87;  // For long double, and parts of libm.
};

inline FpControl GetFpControl() {
  FpControl control{internal::Mxcsr(), 0};
  asm volatile("fnstcw %0" : "=m"(control.x87) : : "memory");
  return control;
}

// Leaves the flags unspecified.
inline void SetFpControl(FpControl control) {
  const FpControl old = GetFpControl();
  if (control.mxcsr != old.mxcsr) internal::SetMxcsr(control.mxcsr);
  if (control.x87 != old.x87) {
    asm volatile("fldcw %0" : : "m"(control.x87) : "memory");
  }
}

#else

namespace internal {

inline constexpr int kCFlags[] = {FE_DIVBYZERO, FE_OVERFLOW, FE_UNDERFLOW,
                                  FE_INVALID};

}  // namespace internal

inline int32_t FpFlags() {
  const int raised = std::fetestexcept(FE_ALL_EXCEPT);
  int32_t flags = 0;
  for (int bit = 0; bit < 4; ++bit) {
    if (raised & internal::kCFlags[bit]) flags |= 1 << bit;
  }
  return flags;
}

inline void SetFpFlags(int32_t flags) {
  if (flags == FpFlags()) return;
  std::feclearexcept(FE_ALL_EXCEPT);
  for (int bit = 0; bit < 4; ++bit) {
    if (flags >> bit & 1) std::feraiseexcept(internal::kCFlags[bit]);
  }
}

using FpControl = std::fenv_t;

inline FpControl GetFpControl() {
  FpControl control;
  std::fegetenv(&control);
  return control;
}

inline void SetFpControl(const FpControl& control) { std::fesetenv(&control); }

#endif

inline void RaiseFpFlags(int32_t flags) {
  if (flags == 0) return;
  const int32_t raised = FpFlags();
  if (flags & ~raised) SetFpFlags(raised | flags);
}

extern "C" {

// The flags that are raised.
int32_t xla_fp_save();
// Puts the flags in `mask` back as they were in `saved`.
void xla_fp_restore(int32_t saved, int32_t mask);

}  // extern "C"

}  // namespace xla

#endif  // XLA_RUNTIME_FP_STATE_H_
