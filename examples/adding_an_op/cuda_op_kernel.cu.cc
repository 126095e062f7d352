#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "xla/ops/api/op.h"

using namespace xla::op;

constexpr int64_t kThreads = 256, kMaxBlocks = 4096;

__global__ void AddOne(const int32_t* input, int32_t* output, int64_t size) {
  const int64_t first = blockIdx.x * kThreads + threadIdx.x;
  for (int64_t i = first; i < size; i += gridDim.x * kThreads) {
    output[i] = input[i] + 1u;
  }
}

// The arrays are on the GPU. It adds its work to the stream, and does not wait.
class AddOneGpuOp {
 public:
  void Compute(KernelContext& context) const {
    const Span<const int32_t> input = context.Input(0).flat<int32_t>();
    const Span<int32_t> output = context.Output(0).flat<int32_t>();
    if (input.empty()) return;
    const int blocks = std::min((input.size() - 1) / kThreads + 1, kMaxBlocks);
    const auto stream = static_cast<cudaStream_t>(context.stream());
    AddOne<<<blocks, kThreads, 0, stream>>>(input.data(), output.data(),
                                            input.size());
    const cudaError_t error = cudaGetLastError();
    OP_REQUIRES(error == cudaSuccess, Internal(cudaGetErrorString(error)));
  }
};

REGISTER_KERNEL_BUILDER(Name("AddOne").Device(XLA_DEVICE_GPU), AddOneGpuOp);
