// Stand-ins for cuBLAS, cuFFT and cuDNN: plain loops that follow the
// definitions in NVIDIA's manuals, and refuse the arguments that those forbid.

#include <algorithm>
#include <cmath>
#include <complex>
#include <vector>

#include "tests/cuda/emulator/driver.h"
#include "xla/cuda/library_api.h"

using namespace emulator;
using namespace xla::cuda;

namespace {

template <typename T>
T& At(AddressSpace& memory, const void* start, int64_t index) {
  const uint64_t address =
      reinterpret_cast<uint64_t>(start) + index * sizeof(T);
  Require(address % sizeof(T) == 0, "a library is given a misaligned array");
  return *reinterpret_cast<T*>(memory.At(address, sizeof(T)));
}

struct Handle {
  CUstream stream = nullptr;
};

int NewHandle(const char* name, void** handle) {
  return Api(name, [&] { *handle = new Handle; });
}

int SetStream(const char* name, void* handle, CUstream stream) {
  return Api(name, [&] { static_cast<Handle*>(handle)->stream = stream; });
}

// C = alpha op(A) op(B) + beta C, where every matrix is stored by columns.
template <typename T>
int Gemm(void* handle, int transpose_a, int transpose_b, int64_t m, int64_t n,
         int64_t k, const void* alpha, const void* a, int64_t lda,
         long long a_stride, const void* b, int64_t ldb, long long b_stride,
         const void* beta, void* c, int64_t ldc, long long c_stride,
         int64_t count) {
  return Api("cublasGemm", [&] {
    Require(lda >= std::max<int64_t>(1, transpose_a ? k : m) &&
                ldb >= std::max<int64_t>(1, transpose_b ? n : k) &&
                ldc >= std::max<int64_t>(1, m),
            "a leading dimension is too small");
    Require(a_stride >= 0 && b_stride >= 0 && c_stride >= m * n,
            "a bad stride");
    Require(*static_cast<const T*>(alpha) == T(1) &&
                *static_cast<const T*>(beta) == T(0),
            "unexpected factors");
    Enqueue(
        static_cast<Handle*>(handle)->stream, [=, &memory = CurrentMemory()] {
          for (int64_t flat = 0; flat < count * m * n; ++flat) {
            const int64_t i = flat % m, j = flat / m % n, batch = flat / m / n;
            T sum = 0;
            for (int64_t p = 0; p < k; ++p) {
              sum += At<T>(memory, a,
                           batch * a_stride +
                               (transpose_a ? p + i * lda : i + p * lda)) *
                     At<T>(memory, b,
                           batch * b_stride +
                               (transpose_b ? j + p * ldb : p + j * ldb));
            }
            At<T>(memory, c, batch * c_stride + i + j * ldc) = sum;
          }
        });
  });
}

constexpr size_t kWorkBytes = 1000;

struct Plan {
  bool is_live = true, allocates = true;
  int type = 0;
  int64_t points = 0, lines = 0;
  CUstream stream = nullptr;
  void* work = nullptr;
};

std::vector<Plan>& plans = *new std::vector<Plan>;

template <typename Real>
void TransformLine(AddressSpace& memory, const Plan& plan, void* in, void* out,
                   int64_t line, int sign) {
  using Complex = std::complex<Real>;
  const int64_t n = plan.points, half = n / 2 + 1;
  const bool from_real = plan.type == kCufftR2C || plan.type == kCufftD2Z;
  const bool to_real = plan.type == kCufftC2R || plan.type == kCufftZ2D;
  std::vector<std::complex<double>> x(n);
  for (int64_t j = 0; j < n; ++j) {
    if (from_real) {
      x[j] = At<Real>(memory, in, line * n + j);
    } else if (!to_real || j < half) {
      x[j] = At<Complex>(memory, in, line * (to_real ? half : n) + j);
    } else {
      x[j] = std::conj(x[n - j]);
    }
  }
  if (to_real) {
    Require(x[0].imag() == 0 && (n % 2 || x[n / 2].imag() == 0),
            "the spectrum is not Hermitian");
    At<Complex>(memory, in, line * half) = NAN;  // The input is overwritten.
  }
  for (int64_t k = 0; k < (from_real ? half : n); ++k) {
    std::complex<double> sum;
    for (int64_t j = 0; j < n; ++j)
      sum += x[j] * std::polar(1.0, sign * 2 * M_PI * (j * k % n) / n);
    if (to_real) {
      At<Real>(memory, out, line * n + k) = sum.real();
    } else {
      At<Complex>(memory, out, line * (from_real ? half : n) + k) = sum;
    }
  }
}

template <typename Real>
int Transform(int handle, int type, void* in, void* out, int sign) {
  return Api("cufftExec", [&] {
    const Plan plan = plans.at(handle);
    Require(plan.type == type && !plan.allocates,
            "the plan is for another transform");
    Enqueue(plan.stream, [=, &memory = CurrentMemory()] {
      Require(plans[handle].is_live, "the plan was destroyed");
      std::memset(memory.At(reinterpret_cast<uint64_t>(plan.work), kWorkBytes),
                  0xff, kWorkBytes);
      for (int64_t line = 0; line < plan.lines; ++line) {
        TransformLine<Real>(memory, plan, in, out, line, sign);
      }
    });
  });
}

// For a tensor, filters and a convolution.
struct Descriptor {
  int type, n, c, h, w;
  int stride[2], dilation[2], math;
};

int NewDescriptor(void** descriptor) {
  return Api("cudnnCreateDescriptor", [&] { *descriptor = new Descriptor{}; });
}

Descriptor& As(void* descriptor) {
  return *static_cast<Descriptor*>(descriptor);
}

int Describe(void* descriptor, int format, const Descriptor& given) {
  return Api("cudnnSetDescriptor", [&] {
    Require(format == kCudnnNchw &&
                std::min({given.n, given.c, given.h, given.w}) > 0,
            "a bad tensor");
    As(descriptor) = given;
  });
}

template <typename T>
void Convolve(AddressSpace& memory, Descriptor in, const void* x,
              Descriptor taps, const void* filters, Descriptor how,
              Descriptor out, void* y) {
  for (int64_t flat = 0; flat < int64_t{out.n} * out.h * out.w * out.c;
       ++flat) {
    const int q = flat % out.w, p = flat / out.w % out.h,
              o = flat / out.w / out.h % out.c;
    const int image = flat / out.c / out.w / out.h,
              count = taps.h * taps.w * taps.c;
    T sum = 0;
    for (int tap = 0; tap < count; ++tap) {
      const int channel = tap / taps.w / taps.h;
      const int row =
          p * how.stride[0] + tap / taps.w % taps.h * how.dilation[0];
      const int column = q * how.stride[1] + tap % taps.w * how.dilation[1];
      sum += At<T>(memory, x,
                   ((image * in.c + channel) * in.h + row) * in.w + column) *
             At<T>(memory, filters, o * count + tap);
    }
    At<T>(memory, y, flat) = sum;
  }
}

}  // namespace

extern "C" {

int cublasCreate_v2(void** handle) { return NewHandle(__func__, handle); }
int cublasSetStream_v2(void* handle, CUstream stream) {
  return SetStream(__func__, handle, stream);
}

#define DEFINE_GEMM(letter, T)                                             \
  int cublas##letter##gemmStridedBatched_64(                               \
      void* handle, int ta, int tb, int64_t m, int64_t n, int64_t k,       \
      const void* alpha, const void* a, int64_t lda, long long sa,         \
      const void* b, int64_t ldb, long long sb, const void* beta, void* c, \
      int64_t ldc, long long sc, int64_t count) {                          \
    return Gemm<T>(handle, ta, tb, m, n, k, alpha, a, lda, sa, b, ldb, sb, \
                   beta, c, ldc, sc, count);                               \
  }
DEFINE_GEMM(S, float)
DEFINE_GEMM(D, double)
DEFINE_GEMM(C, std::complex<float>)
DEFINE_GEMM(Z, std::complex<double>)

int cufftCreate(int* plan) {
  return Api(__func__, [&] { *plan = plans.size(), plans.emplace_back(); });
}
int cufftDestroy(int plan) {
  return Api(__func__, [&] { plans.at(plan).is_live = false; });
}
int cufftSetAutoAllocation(int plan, int on) {
  return Api(__func__, [&] { plans.at(plan).allocates = on; });
}
int cufftSetStream(int plan, CUstream stream) {
  return Api(__func__, [&] { plans.at(plan).stream = stream; });
}
int cufftSetWorkArea(int plan, void* work) {
  return Api(__func__, [&] { plans.at(plan).work = work; });
}

int cufftMakePlanMany64(int handle, int rank, long long* sizes,
                        long long* in_embed, long long, long long,
                        long long* out_embed, long long, long long, int type,
                        long long count, size_t* work_bytes) {
  return Api(__func__, [&] {
    Require(rank == 1 && !in_embed && !out_embed && *sizes > 0 && count > 0,
            "a bad plan");
    Plan& plan = plans.at(handle);
    plan.type = type, plan.points = *sizes, plan.lines = count;
    *work_bytes = kWorkBytes;
  });
}

int cufftExecC2C(int plan, void* in, void* out, int sign) {
  return Transform<float>(plan, kCufftC2C, in, out, sign);
}
int cufftExecZ2Z(int plan, void* in, void* out, int sign) {
  return Transform<double>(plan, kCufftZ2Z, in, out, sign);
}
int cufftExecR2C(int plan, void* in, void* out) {
  return Transform<float>(plan, kCufftR2C, in, out, -1);
}
int cufftExecD2Z(int plan, void* in, void* out) {
  return Transform<double>(plan, kCufftD2Z, in, out, -1);
}
int cufftExecC2R(int plan, void* in, void* out) {
  return Transform<float>(plan, kCufftC2R, in, out, 1);
}
int cufftExecZ2D(int plan, void* in, void* out) {
  return Transform<double>(plan, kCufftZ2D, in, out, 1);
}

int cudnnCreate(void** handle) { return NewHandle(__func__, handle); }
int cudnnSetStream(void* handle, CUstream stream) {
  return SetStream(__func__, handle, stream);
}
int cudnnCreateTensorDescriptor(void** made) { return NewDescriptor(made); }
int cudnnCreateFilterDescriptor(void** made) { return NewDescriptor(made); }
int cudnnCreateConvolutionDescriptor(void** made) {
  return NewDescriptor(made);
}

int cudnnSetTensor4dDescriptor(void* tensor, int format, int type, int n, int c,
                               int h, int w) {
  return Describe(tensor, format, {type, n, c, h, w, {}, {}, 0});
}

int cudnnSetFilter4dDescriptor(void* filters, int type, int format, int k,
                               int c, int h, int w) {
  return Describe(filters, format, {type, k, c, h, w, {}, {}, 0});
}

int cudnnSetConvolution2dDescriptor(void* convolution, int pad_h, int pad_w,
                                    int u, int v, int dilation_h,
                                    int dilation_w, int mode, int type) {
  return Api(__func__, [&] {
    Require(pad_h == 0 && pad_w == 0 && mode == kCudnnCrossCorrelation &&
                std::min({u, v, dilation_h, dilation_w}) > 0,
            "a bad convolution");
    As(convolution) = {
        type, 0, 0, 0, 0, {u, v}, {dilation_h, dilation_w}, kCudnnDefaultMath};
  });
}

int cudnnSetConvolutionMathType(void* convolution, int math) {
  return Api(__func__, [&] { As(convolution).math = math; });
}

// Like the real one for some shapes, it lacks the first algorithm here.
int cudnnGetConvolutionForwardWorkspaceSize(void*, void*, void*,
                                            void* convolution, void*,
                                            int algorithm, size_t* bytes) {
  *bytes = algorithm == kCudnnImplicitGemm ? 0 : kWorkBytes;
  return *bytes && As(convolution).dilation[0] > 1 ? 3000 : 0;
}

int cudnnConvolutionForward(void* handle, const void* alpha, void* x_layout,
                            const void* x, void* filter_layout,
                            const void* filters, void* convolution,
                            int algorithm, void* work, size_t work_bytes,
                            const void* beta, void* y_layout, void* y) {
  return Api(__func__, [&] {
    const Descriptor in = As(x_layout), taps = As(filter_layout),
                     how = As(convolution), out = As(y_layout);
    const auto size = [&](int n, int count, int axis) {
      return 1 + (n - (count - 1) * how.dilation[axis] - 1) / how.stride[axis];
    };
    Require(in.n == out.n && in.c == taps.c && out.c == taps.n &&
                out.h == size(in.h, taps.h, 0) &&
                out.w == size(in.w, taps.w, 1),
            "the shapes do not fit");
    Require(
        in.type == how.type && taps.type == how.type && out.type == how.type,
        "the types differ");
    const bool is_double = how.type == kCudnnDouble;
    const auto number = [&](const void* factor) {
      return is_double ? *static_cast<const double*>(factor)
                       : *static_cast<const float*>(factor);
    };
    Require(number(alpha) == 1 && number(beta) == 0, "unexpected factors");
    Require(is_double || how.math == kCudnnFmaMath,
            "float32 would be rounded to TF32");
    if (algorithm != kCudnnImplicitGemm) {
      Require(work_bytes >= kWorkBytes && how.dilation[0] == 1,
              "a bad algorithm");
      CurrentMemory().At(reinterpret_cast<uint64_t>(work), kWorkBytes);
    }
    Enqueue(static_cast<Handle*>(handle)->stream, [=,
                                                   &memory = CurrentMemory()] {
      (is_double ? Convolve<double> : Convolve<float>)(memory, in, x, taps,
                                                       filters, how, out, y);
    });
  });
}

}  // extern "C"
