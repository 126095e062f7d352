// The few functions of cuBLAS, cuFFT and cuDNN that numfuse calls.
//
// They are declared here because the packages that hold their headers take a
// gigabyte. library_api_check.cc compares this file with those headers.

#ifndef XLA_CUDA_LIBRARY_API_H_
#define XLA_CUDA_LIBRARY_API_H_

#include <cuda.h>

#include <cstddef>
#include <cstdint>

// X(name, type), where each type gives a status that is 0 for success.
#define XLA_CUBLAS_FUNCTIONS(X)                \
  X(cublasCreate_v2, int(void**))              \
  X(cublasSetStream_v2, int(void*, CUstream))  \
  X(cublasSgemmStridedBatched_64, GemmBatched) \
  X(cublasDgemmStridedBatched_64, GemmBatched) \
  X(cublasCgemmStridedBatched_64, GemmBatched) \
  X(cublasZgemmStridedBatched_64, GemmBatched)

#define XLA_CUFFT_FUNCTIONS(X)                 \
  X(cufftCreate, int(int*))                    \
  X(cufftDestroy, int(int))                    \
  X(cufftSetAutoAllocation, int(int, int))     \
  X(cufftMakePlanMany64, MakePlanMany)         \
  X(cufftSetStream, int(int, CUstream))        \
  X(cufftSetWorkArea, int(int, void*))         \
  X(cufftExecC2C, int(int, void*, void*, int)) \
  X(cufftExecZ2Z, int(int, void*, void*, int)) \
  X(cufftExecR2C, int(int, void*, void*))      \
  X(cufftExecD2Z, int(int, void*, void*))      \
  X(cufftExecC2R, int(int, void*, void*))      \
  X(cufftExecZ2D, int(int, void*, void*))

#define XLA_CUDNN_FUNCTIONS(X)                                            \
  X(cudnnCreate, int(void**))                                             \
  X(cudnnSetStream, int(void*, CUstream))                                 \
  X(cudnnCreateTensorDescriptor, int(void**))                             \
  X(cudnnCreateFilterDescriptor, int(void**))                             \
  X(cudnnCreateConvolutionDescriptor, int(void**))                        \
  X(cudnnSetTensor4dDescriptor, int(void*, int, int, int, int, int, int)) \
  X(cudnnSetFilter4dDescriptor, int(void*, int, int, int, int, int, int)) \
  X(cudnnSetConvolution2dDescriptor,                                      \
    int(void*, int, int, int, int, int, int, int, int))                   \
  X(cudnnSetConvolutionMathType, int(void*, int))                         \
  X(cudnnGetConvolutionForwardWorkspaceSize,                              \
    int(void*, void*, void*, void*, void*, int, size_t*))                 \
  X(cudnnConvolutionForward, ConvolutionForward)

// For a struct of a library's functions, and for its constructor.
#define XLA_DECLARE_FUNCTION(name, ...) ::xla::cuda::Pointer<__VA_ARGS__> name;
#define XLA_BIND_FUNCTION(name, ...) library.Bind(name, #name);

namespace xla::cuda {

template <typename T>
using Pointer = T*;

using GemmBatched = int(void* handle, int transpose_a, int transpose_b,
                        int64_t m, int64_t n, int64_t k, const void* alpha,
                        const void* a, int64_t a_leading, long long a_stride,
                        const void* b, int64_t b_leading, long long b_stride,
                        const void* beta, void* c, int64_t c_leading,
                        long long c_stride, int64_t count);
inline constexpr int kCublasPlain = 0, kCublasTransposed = 1;
inline constexpr int kCublasNoMemory = 3;

using MakePlanMany = int(int plan, int rank, long long* sizes,
                         long long* in_embed, long long in_stride,
                         long long in_distance, long long* out_embed,
                         long long out_stride, long long out_distance, int type,
                         long long count, size_t* work_bytes);
inline constexpr int kCufftC2C = 0x29, kCufftR2C = 0x2a, kCufftC2R = 0x2c,
                     kCufftZ2Z = 0x69, kCufftD2Z = 0x6a, kCufftZ2D = 0x6c;
inline constexpr int kCufftForward = -1, kCufftInverse = 1;
inline constexpr int kCufftNoMemory = 2;

using ConvolutionForward = int(void* handle, const void* alpha, void* x_layout,
                               const void* x, void* filter_layout,
                               const void* filters, void* convolution,
                               int algorithm, void* work, size_t work_bytes,
                               const void* beta, void* y_layout, void* y);
inline constexpr int kCudnnFloat = 0, kCudnnDouble = 1;
inline constexpr int kCudnnNchw = 0, kCudnnCrossCorrelation = 1;
inline constexpr int kCudnnDefaultMath = 0, kCudnnFmaMath = 3;
inline constexpr int kCudnnImplicitGemm = 0, kCudnnPrecomputedGemm = 1;
inline constexpr int kCudnnNoMemory = 4004;

}  // namespace xla::cuda

#endif  // XLA_CUDA_LIBRARY_API_H_
