// Compiles only if library_api.h agrees with NVIDIA's headers. No library holds
// it: tests/cuda/libraries_test.py compiles it where they are installed.

#include <cublas_v2.h>
#include <cudnn.h>
#include <cufft.h>

#include <type_traits>

#include "xla/cuda/library_api.h"

namespace xla::cuda {

template <typename A, typename B>
constexpr bool kArePassedAlike =
    sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B> &&
    std::is_floating_point_v<A> == std::is_floating_point_v<B>;

template <typename R, typename... Ours, typename S, typename... Theirs>
constexpr bool Agree(R (*)(Ours...), S (*)(Theirs...)) {
  return kArePassedAlike<R, S> && (kArePassedAlike<Ours, Theirs> && ...);
}

#define XLA_COMPARE(name, ...) \
  static_assert(Agree(Pointer<__VA_ARGS__>(), decltype (&::name)()));
XLA_CUBLAS_FUNCTIONS(XLA_COMPARE)
XLA_CUFFT_FUNCTIONS(XLA_COMPARE)
XLA_CUDNN_FUNCTIONS(XLA_COMPARE)

static_assert(kCublasPlain == CUBLAS_OP_N && kCublasTransposed == CUBLAS_OP_T);
static_assert(kCublasNoMemory == CUBLAS_STATUS_ALLOC_FAILED);

static_assert(kCufftC2C == CUFFT_C2C && kCufftZ2Z == CUFFT_Z2Z);
static_assert(kCufftR2C == CUFFT_R2C && kCufftD2Z == CUFFT_D2Z);
static_assert(kCufftC2R == CUFFT_C2R && kCufftZ2D == CUFFT_Z2D);
static_assert(kCufftForward == CUFFT_FORWARD && kCufftInverse == CUFFT_INVERSE);
static_assert(kCufftNoMemory == CUFFT_ALLOC_FAILED);

static_assert(kCudnnFloat == CUDNN_DATA_FLOAT);
static_assert(kCudnnDouble == CUDNN_DATA_DOUBLE);
static_assert(kCudnnNchw == CUDNN_TENSOR_NCHW);
static_assert(kCudnnCrossCorrelation == CUDNN_CROSS_CORRELATION);
static_assert(kCudnnDefaultMath == CUDNN_DEFAULT_MATH);
static_assert(kCudnnFmaMath == CUDNN_FMA_MATH);
static_assert(kCudnnImplicitGemm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM);
static_assert(kCudnnPrecomputedGemm ==
              CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM);
static_assert(kCudnnNoMemory ==
              CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED);

}  // namespace xla::cuda
