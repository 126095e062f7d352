// The functions of the CUDA driver that numfuse uses, with cuda.h's own types.
//
//   Check(Driver().cuMemAlloc(&address, bytes), "allocate memory");

#ifndef XLA_CUDA_DRIVER_H_
#define XLA_CUDA_DRIVER_H_

#include <cuda.h>

// Each exists, under the name that cuda.h gives it, in drivers from 12.0 on.
#define XLA_CUDA_DRIVER_FUNCTIONS(X) \
  X(cuCtxPopCurrent)                 \
  X(cuCtxPushCurrent)                \
  X(cuCtxSynchronize)                \
  X(cuDeviceGet)                     \
  X(cuDeviceGetAttribute)            \
  X(cuDeviceGetCount)                \
  X(cuDevicePrimaryCtxRetain)        \
  X(cuDeviceTotalMem)                \
  X(cuEventCreate)                   \
  X(cuEventDestroy)                  \
  X(cuEventQuery)                    \
  X(cuEventRecord)                   \
  X(cuGetErrorName)                  \
  X(cuGetErrorString)                \
  X(cuGraphAddKernelNode)            \
  X(cuGraphCreate)                   \
  X(cuGraphDestroy)                  \
  X(cuGraphExecDestroy)              \
  X(cuGraphExecKernelNodeSetParams)  \
  X(cuGraphInstantiate)              \
  X(cuGraphLaunch)                   \
  X(cuInit)                          \
  X(cuLaunchKernel)                  \
  X(cuMemAlloc)                      \
  X(cuMemFree)                       \
  X(cuMemcpyDtoDAsync)               \
  X(cuMemcpyDtoHAsync)               \
  X(cuMemcpyHtoDAsync)               \
  X(cuMemsetD8Async)                 \
  X(cuModuleGetFunction)             \
  X(cuModuleLoadDataEx)              \
  X(cuModuleUnload)                  \
  X(cuStreamCreate)                  \
  X(cuStreamSynchronize)

namespace xla::cuda {

struct DriverApi {
#define XLA_DECLARE(name) decltype(&::name) name;
  XLA_CUDA_DRIVER_FUNCTIONS(XLA_DECLARE)
#undef XLA_DECLARE
};

// Loads and initialises the driver, or throws an Error that says why it cannot.
const DriverApi& Driver();

// Whether the driver was initialised before a fork made this process. Nothing
// of it may then be used, even to release it.
bool IsForked();

// Throws unless `result` is success. `action` completes "could not ...".
void Check(CUresult result, const char* action);

// Makes a context current on this thread, and then restores the one before.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();
};

// For a destructor: runs `work` in the context if that is still possible.
template <typename Work>
void Release(CUcontext context, Work work) noexcept {
  if (IsForked() || Driver().cuCtxPushCurrent(context) != CUDA_SUCCESS) return;
  work();
  Driver().cuCtxPopCurrent(&context);
}

}  // namespace xla::cuda

#endif  // XLA_CUDA_DRIVER_H_
