#include "xla/cuda/driver.h"

#include <pthread.h>

#include <atomic>
#include <string>

#include "xla/cuda/error.h"
#include "xla/cuda/shared_library.h"

namespace xla::cuda {
namespace {

std::atomic<bool> is_forked{false};

std::string Describe(const DriverApi& api, CUresult result) {
  const char *name = nullptr, *text = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &text);
  if (name == nullptr || text == nullptr) {
    return "error " + std::to_string(result);
  }
  return std::string(name) + ": " + text;
}

DriverApi Load() {
  const SharedLibrary library(
      {"libcuda.so.1"},
      "device='cuda' needs an NVIDIA driver for CUDA 12 or later; install one, "
      "or use device='cpu'");
  DriverApi api;
  // The name is expanded first, to that of the version that cuda.h declares.
#define XLA_QUOTE(name) #name
#define XLA_BIND(name) library.Bind(api.name, XLA_QUOTE(name));
  XLA_CUDA_DRIVER_FUNCTIONS(XLA_BIND)
#undef XLA_BIND
#undef XLA_QUOTE
  if (const CUresult result = api.cuInit(0); result != CUDA_SUCCESS) {
    throw Error((result == CUDA_ERROR_NO_DEVICE
                     ? "device='cuda' found no NVIDIA GPU; check "
                       "CUDA_VISIBLE_DEVICES, or use device='cpu' ("
                     : "the NVIDIA driver could not start (") +
                Describe(api, result) + ")");
  }
  pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  return api;
}

}  // namespace

const DriverApi& Driver() {
  static const DriverApi api = Load();  // After a failure it tries again.
  return api;
}

bool IsForked() { return is_forked; }

void Check(CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) return;
  const std::string text = std::string("the GPU could not ") + action + " (" +
                           Describe(Driver(), result) + ")";
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw OutOfMemory(text);
  throw Error(text);
}

ContextScope::ContextScope(CUcontext context) {
  Check(Driver().cuCtxPushCurrent(context), "enter its context");
}

ContextScope::~ContextScope() {
  CUcontext left;
  Driver().cuCtxPopCurrent(&left);
}

}  // namespace xla::cuda
