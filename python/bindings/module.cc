// The extension module numfuse._native, which _native.pyi specifies.

#define NUMFUSE_DEFINE_NUMPY_API

#include <dlfcn.h>
#include <unistd.h>

#include <optional>
#include <string>

#include "python/bindings/custom_ops.h"
#include "python/bindings/dispatcher.h"
#include "python/bindings/entry.h"
#include "python/bindings/flags.h"
#include "python/bindings/interpreter.h"
#include "python/bindings/library_routines.h"
#include "python/bindings/numpy_api.h"
#include "python/bindings/numpy_loops.h"
#include "python/bindings/routine_calls.h"
#include "xla/runtime/block.h"
#include "xla/runtime/cpu_info.h"
#include "xla/runtime/parallel.h"
#include "xla/runtime/symbols.h"

namespace numfuse {
namespace {

using py::literals::operator""_a;

#ifdef NDEBUG
constexpr bool kIsDebugBuild = false;
#else
constexpr bool kIsDebugBuild = true;
#endif

std::string HostIsa() {
  const std::optional<xla::Isa> isa = xla::EffectiveIsa();
  return isa ? std::string(xla::IsaName(*isa)) : "GENERIC";
}

void SetNumThreads(int64_t count) {
  if (count < 1 || count > xla::kMaxThreads) {
    throw py::value_error("the thread count must be from 1 to " +
                          std::to_string(xla::kMaxThreads) + ", not " +
                          std::to_string(count));
  }
  xla::SetNumThreads(count);
}

py::dict RuntimeSymbols() {
  py::dict symbols;
  for (const auto& [name, address] : xla::RuntimeSymbols()) {
    symbols[name.c_str()] = reinterpret_cast<uintptr_t>(address);
  }
  return symbols;
}

// --config=cuda puts it beside this extension, which is the same in any build.
py::object CudaRuntime() {
  Dl_info self;
  if (dladdr(reinterpret_cast<void*>(&CudaRuntime), &self) == 0)
    return py::none();
  std::string path = self.dli_fname;
  path.replace(path.rfind('/') + 1, std::string::npos, "libxla_cuda.so");
  if (access(path.c_str(), R_OK) != 0) return py::none();
  return py::bytes(path);
}

py::dict BuildInfo() {
  const bool has_mkl = xla::RuntimeSymbols().count("xla_matmul_f32_mkl");
  return py::dict("mkl"_a = has_mkl, "cuda"_a = !CudaRuntime().is_none(),
                  "debug"_a = kIsDebugBuild, "isa"_a = HostIsa());
}

py::dict BufferPoolStats() {
  const xla::BlockStats stats = xla::GetBlockStats();
  return py::dict("small_in_use"_a = stats.small_in_use,
                  "large_in_use"_a = stats.large_in_use,
                  "pooled_blocks"_a = stats.pooled_blocks,
                  "pooled_bytes"_a = stats.pooled_bytes,
                  "max_pooled_bytes"_a = xla::kMaxPooledBytes);
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  Checked(PyArray_ImportNumPyAPI());
  Checked(PyUFunc_ImportUFuncAPI());
  Interpreter::Initialize();
  BindFlags(module);
  BindEntry(module);
  BindDispatcher(module);
  BindNumpyLoops(module);
  BindLibraryRoutines(module);
  BindCustomOps(module);
  BindRoutineCalls(module);
  module.def("runtime_symbols", RuntimeSymbols);
  module.def("host_isa", HostIsa);
  module.def("set_num_threads", SetNumThreads, "count"_a);
  module.attr("MAX_THREADS") = xla::kMaxThreads;
  module.def("get_num_threads", xla::NumThreads);
  module.def("cuda_runtime", CudaRuntime);
  module.def("build_info", BuildInfo);
  module.def("buffer_pool_stats", BufferPoolStats);
}

}  // namespace numfuse
