// Kernels that the driver has compiled for one GPU, and launches of them.

#ifndef XLA_CUDA_MODULE_H_
#define XLA_CUDA_MODULE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "xla/cuda/driver.h"

namespace xla::cuda {

class Module {
 public:
  // The PTX defines kernel_0, kernel_1 and so on. `context` must be current.
  Module(CUcontext context, const std::string& ptx, int kernel_count);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  CUfunction kernel(int number) const { return kernels_[number]; }

 private:
  CUcontext context_;
  CUmodule module_ = nullptr;
  std::vector<CUfunction> kernels_;
};

// Grids and blocks have one dimension, and every parameter takes eight bytes.
struct Launch {
  // As the driver takes it. `pointers` must outlive the result.
  CUDA_KERNEL_NODE_PARAMS Describe(std::vector<void*>& pointers) const;
  void Run(CUstream stream) const;

  bool operator==(const Launch& other) const {
    return kernel == other.kernel && blocks == other.blocks &&
           threads == other.threads && words == other.words;
  }

  std::shared_ptr<const Module> module;
  CUfunction kernel;
  unsigned blocks;
  unsigned threads;
  std::vector<int64_t> words;
};

}  // namespace xla::cuda

#endif  // XLA_CUDA_MODULE_H_
