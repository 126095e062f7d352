#include <algorithm>
#include <climits>

#include "xla/cuda/library_api.h"
#include "xla/cuda/routines.h"
#include "xla/cuda/shared_library.h"

namespace xla::cuda {
namespace {

void CheckDnn(int status) {
  CheckLibrary(status, kCudnnNoMemory, "cuDNN's convolution");
}

struct Dnn {
  explicit Dnn(Device& device) {
    const SharedLibrary library(
        {"libcudnn.so.9"},
        "conv2d on the GPU needs cuDNN 9; pip install nvidia-cudnn-cu13");
    XLA_CUDNN_FUNCTIONS(XLA_BIND_FUNCTION)
    CheckDnn(cudnnCreate(&handle));
    CheckDnn(cudnnSetStream(handle, device.stream.Flush()));
    CheckDnn(cudnnCreateTensorDescriptor(&x));
    CheckDnn(cudnnCreateTensorDescriptor(&y));
    CheckDnn(cudnnCreateFilterDescriptor(&filters));
    CheckDnn(cudnnCreateConvolutionDescriptor(&convolution));
  }

  void Describe(void* descriptor, int type, int images,
                const Operand& nchw) const {
    CheckDnn(cudnnSetTensor4dDescriptor(descriptor, kCudnnNchw, type, images,
                                        nchw.shape[1], nchw.shape[2],
                                        nchw.shape[3]));
  }

  // Both are plain sums of products in a fixed order, unlike the algorithms of
  // Winograd and by transforms. The second takes any shapes, and no work area.
  int Choose(size_t& work_bytes) const {
    if (cudnnGetConvolutionForwardWorkspaceSize(handle, x, filters, convolution,
                                                y, kCudnnPrecomputedGemm,
                                                &work_bytes) == 0) {
      return kCudnnPrecomputedGemm;
    }
    CheckDnn(cudnnGetConvolutionForwardWorkspaceSize(
        handle, x, filters, convolution, y, kCudnnImplicitGemm, &work_bytes));
    return kCudnnImplicitGemm;
  }

  XLA_CUDNN_FUNCTIONS(XLA_DECLARE_FUNCTION)
  void *handle, *x, *y, *filters, *convolution;
};

}  // namespace

void Conv2d(Device& device, Precision precision, OperandReader operands) {
  const Operand x = operands.Next(), filters = operands.Next();
  int steps[4];
  for (int& step : steps) step = *operands.Next().At<int64_t>(0, 0);
  const Operand out = operands.Next();
  const bool is_double = precision == Precision::kDouble;
  if (out.Count(4) == 0) return;
  if (filters.Count(4) == 0) return Clear(device, out, is_double ? 8 : 4);

  // cuDNN counts the elements of a tensor in 32 bits.
  const int64_t images = out.shape[0];
  const int64_t at_once =
      INT_MAX / (std::max(x.Count(4), out.Count(4)) / images);
  if (at_once == 0 || filters.Count(4) > INT_MAX) {
    throw Error("conv2d on the GPU takes under 2**31 elements in an image");
  }
  const int type = is_double ? kCudnnDouble : kCudnnFloat;
  static constexpr float kSingleOne = 1;
  static constexpr double kDoubleOne = 1, kZero = 0;
  const void* const one =
      is_double ? static_cast<const void*>(&kDoubleOne) : &kSingleOne;

  With<Dnn>(device, [&](const Dnn& dnn) {
    CheckDnn(dnn.cudnnSetFilter4dDescriptor(
        dnn.filters, type, kCudnnNchw, filters.shape[0], filters.shape[1],
        filters.shape[2], filters.shape[3]));
    CheckDnn(dnn.cudnnSetConvolution2dDescriptor(
        dnn.convolution, 0, 0, steps[0], steps[1], steps[2], steps[3],
        kCudnnCrossCorrelation, type));
    // By default it would round float32 to TF32.
    CheckDnn(dnn.cudnnSetConvolutionMathType(
        dnn.convolution, is_double ? kCudnnDefaultMath : kCudnnFmaMath));
    for (int64_t first = 0; first < images; first += at_once) {
      const int count = std::min(at_once, images - first);
      dnn.Describe(dnn.x, type, count, x);
      dnn.Describe(dnn.y, type, count, out);
      size_t work_bytes = 0;
      const int algorithm = dnn.Choose(work_bytes);
      const DeviceMemory work = device.pool.Allocate(work_bytes);
      device.stream.Flush();
      CheckDnn(dnn.cudnnConvolutionForward(
          dnn.handle, one, dnn.x, x.At(first, 1), dnn.filters, filters.data,
          dnn.convolution, algorithm, reinterpret_cast<void*>(work->address),
          work_bytes, &kZero, dnn.y, out.At(first, 1)));
    }
  });
}

}  // namespace xla::cuda
