#include "xla/cuda/module.h"

#include "xla/cuda/error.h"

namespace xla::cuda {

Module::Module(CUcontext context, const std::string& ptx, int kernel_count)
    : context_(context), kernels_(kernel_count) {
  char log[2048] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER,
                            CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, reinterpret_cast<void*>(sizeof(log) - 1)};
  const CUresult result =
      Driver().cuModuleLoadDataEx(&module_, ptx.c_str(), 2, options, values);
  const std::string details = *log ? std::string(": ") + log : "";
  Check(result, ("compile the kernels" + details).c_str());
  try {
    for (int k = 0; k < kernel_count; ++k) {
      const std::string name = "kernel_" + std::to_string(k);
      Check(Driver().cuModuleGetFunction(&kernels_[k], module_, name.c_str()),
            "load a kernel");
    }
  } catch (const Error&) {
    Driver().cuModuleUnload(module_);
    throw;
  }
}

Module::~Module() {
  Release(context_, [&] {
    Driver().cuCtxSynchronize();  // One of its kernels may still be running.
    Driver().cuModuleUnload(module_);
  });
}

CUDA_KERNEL_NODE_PARAMS Launch::Describe(std::vector<void*>& pointers) const {
  pointers.clear();
  for (const int64_t& word : words) {
    pointers.push_back(const_cast<int64_t*>(&word));
  }
  CUDA_KERNEL_NODE_PARAMS node = {};
  node.func = kernel;
  node.gridDimX = blocks;
  node.blockDimX = threads;
  node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1;
  node.kernelParams = pointers.data();
  return node;
}

void Launch::Run(CUstream stream) const {
  std::vector<void*> pointers;
  Check(Driver().cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream,
                                Describe(pointers).kernelParams, nullptr),
        "launch a kernel");
}

}  // namespace xla::cuda
