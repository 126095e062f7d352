#include "tests/cuda/emulator/driver.h"

#include <algorithm>
#include <cfenv>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "tests/cuda/emulator/ptx.h"

using namespace emulator;

struct CUctx_st {
  AddressSpace memory;
  std::vector<CUstream> streams = {};
  size_t allocated = 0;
};

struct CUstream_st {
  CUcontext context;
  std::deque<std::function<void()>> queue = {};
  uint64_t added = 0;
};

struct CUevent_st {
  CUstream stream = nullptr;
  uint64_t position = 0;
  bool was_asked = false;
};

struct CUfunc_st {
  CUcontext context;
  std::weak_ptr<const Module> module;
  const Function* kernel;
};

struct CUmod_st {
  CUcontext context;
  std::shared_ptr<const Module> module;
};

struct CUgraph_st {
  std::vector<CUgraphNode> nodes;
};

struct CUgraphNode_st {
  CUgraph graph;
  std::function<void()> launch;
};

struct CUgraphExec_st {
  std::vector<std::pair<CUgraphNode, std::function<void()>>> launches;
};

namespace emulator {
namespace {

constexpr int kDevices = 2;
constexpr size_t kCapacity = 1 << 30;  // Bytes.

struct Refusal {
  CUresult result;
};

struct State {
  std::recursive_mutex mutex;
  bool is_initialised = false;
  CUctx_st contexts[kDevices] = {{AddressSpace(1)}, {AddressSpace(2)}};
  std::map<std::string, int64_t> counts;
  std::string faults;
  std::string failing;  // The name of a function that is to fail once.
}& state = *new State;

thread_local std::vector<CUcontext> context_stack;

CUcontext Current() {
  Require(!context_stack.empty(), "no context is current");
  return context_stack.back();
}

void Drain(CUstream stream, uint64_t position) {
  while (stream->added - stream->queue.size() < position) {
    const std::function<void()> work = std::move(stream->queue.front());
    stream->queue.pop_front();
    try {
      work();
    } catch (const Fault&) {
      stream->queue.clear();
      throw;
    }
  }
}

CUresult Guarded(const char* name, const std::function<void()>& work) {
  const std::lock_guard lock(state.mutex);
  ++state.counts[name];
  std::feraiseexcept(FE_INVALID);  // As its compiler, for one, is free to.
  if (state.failing == name) {
    state.failing.clear();
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  try {
    Require(state.is_initialised, "cuInit has not been called");
    work();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    return refusal.result;
  } catch (const std::exception& fault) {
    state.faults += std::string(name) + ": " + fault.what() + "\n";
    return CUDA_ERROR_UNKNOWN;
  }
}

// The parameters are copied at once.
std::function<void()> Launcher(const CUDA_KERNEL_NODE_PARAMS& launch) {
  const CUfunc_st function = *launch.func;
  Require(function.context == Current() && !function.module.expired(),
          "the kernel is not loaded in this context");
  Require(
      launch.gridDimY * launch.gridDimZ * launch.blockDimY * launch.blockDimZ ==
              1 &&
          launch.sharedMemBytes == 0 && launch.extra == nullptr,
      "a launch that the emulator does not know");
  const Function& kernel = *function.kernel;
  const unsigned blocks = launch.gridDimX, threads = launch.blockDimX;
  Require(blocks >= 1 && blocks <= INT32_MAX, "a bad grid");
  Require(threads >= 1 && threads <= static_cast<unsigned>(kernel.max_threads),
          "a bad block");
  std::vector<char> frame(kernel.frame_bytes, '\xfe');
  for (size_t k = 0; k < kernel.parameters.size(); ++k) {
    const auto [offset, size] = kernel.parameters[k];
    Require(offset + size <= 4096, "too many parameters");
    std::memcpy(&frame[offset], launch.kernelParams[k], size);
  }
  return [=] {
    Require(!function.module.expired(), "a kernel runs after it is unloaded");
    ++state.counts["kernels"];
    Run(*function.module.lock(), *function.kernel, function.context->memory,
        blocks, threads, frame);
  };
}

}  // namespace

void Require(bool condition, const char* what) {
  if (!condition) throw Fault(what);
}

CUresult Api(const char* name, const std::function<void()>& work) {
  return Guarded(name, [&] { Current(), work(); });
}

AddressSpace& CurrentMemory() { return Current()->memory; }

void Enqueue(CUstream stream, std::function<void()> work) {
  const std::vector<CUstream>& own = Current()->streams;
  Require(std::count(own.begin(), own.end(), stream),
          "the stream is not this context's");
  stream->queue.push_back(std::move(work));
  ++stream->added;
}

}  // namespace emulator

#define ANY_CONTEXT(...) return Guarded(__func__, [&] { __VA_ARGS__; })
#define IN_CONTEXT(...) return Api(__func__, [&] { __VA_ARGS__; })

extern "C" {

// For tests.

int64_t emulator_count(const char* name) {
  const std::lock_guard lock(state.mutex);
  return state.counts[name];
}

const char* emulator_take_faults() {
  const std::lock_guard lock(state.mutex);
  static std::string taken;
  return (taken = std::exchange(state.faults, "")).c_str();
}

void emulator_fail_once(const char* name) { state.failing = name; }

// Devices and contexts.

CUresult cuGetErrorName(CUresult result, const char** name) {
  *name = result == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
          : result == CUDA_ERROR_NO_DEVICE   ? "CUDA_ERROR_NO_DEVICE"
                                             : "CUDA_ERROR_UNKNOWN";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char** text) {
  *text = state.faults.c_str();
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  state.is_initialised = visible == nullptr || *visible != '\0';
  return state.is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int* count) { ANY_CONTEXT(*count = kDevices); }

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  ANY_CONTEXT(Require(ordinal >= 0 && ordinal < kDevices, "no such device");
              *device = ordinal);
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  ANY_CONTEXT(*value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
                           ? 9
                           : 0);
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) {
  ANY_CONTEXT(*bytes = kCapacity);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ANY_CONTEXT(*context = &state.contexts[device]);
}

CUresult cuCtxPushCurrent(CUcontext context) {
  ANY_CONTEXT(context_stack.push_back(context));
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  IN_CONTEXT(*context = Current(); context_stack.pop_back());
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  ANY_CONTEXT(*context = context_stack.empty() ? nullptr : Current());
}

CUresult cuCtxSynchronize() {
  IN_CONTEXT(for (CUstream stream : Current()->streams)
                 Drain(stream, stream->added));
}

// Memory.

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return Api(__func__, [&] {
    Require(bytes > 0, "an empty allocation");
    if (Current()->allocated + bytes > kCapacity)
      throw Refusal{CUDA_ERROR_OUT_OF_MEMORY};
    Current()->allocated += bytes;
    *address = CurrentMemory().Allocate(bytes);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  IN_CONTEXT(Current()->allocated -= CurrentMemory().Find(address).size();
             CurrentMemory().Free(address));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes,
                           CUstream stream) {
  IN_CONTEXT(state.counts["bytes to the GPU"] += bytes; Enqueue(stream, [=] {
               std::memcpy(stream->context->memory.At(to, bytes), from, bytes);
             }));
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes,
                           CUstream stream) {
  IN_CONTEXT(state.counts["bytes to the host"] += bytes; Enqueue(stream, [=] {
               std::memcpy(to, stream->context->memory.At(from, bytes), bytes);
             }));
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                           CUstream stream) {
  IN_CONTEXT(Enqueue(stream, [=] {
    AddressSpace& memory = stream->context->memory;
    std::memcpy(memory.At(to, bytes), memory.At(from, bytes), bytes);
  }));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes,
                         CUstream stream) {
  IN_CONTEXT(Enqueue(stream, [=] {
    std::memset(stream->context->memory.At(to, bytes), value, bytes);
  }));
}

// Streams and events.

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  IN_CONTEXT(
      Current()->streams.push_back(*stream = new CUstream_st{Current()}));
}

CUresult cuStreamSynchronize(CUstream stream) {
  IN_CONTEXT(Enqueue(stream, [] {}); Drain(stream, stream->added));
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  IN_CONTEXT(
      Enqueue(stream, [then = *event] { Drain(then.stream, then.position); }));
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  IN_CONTEXT(*event = new CUevent_st);
}
CUresult cuEventDestroy(CUevent event) { IN_CONTEXT(delete event); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  IN_CONTEXT(Enqueue(stream, [] {}); *event = {stream, stream->added});
}

CUresult cuEventQuery(CUevent event) {
  return Api(__func__, [&] {
    if (!std::exchange(event->was_asked, true))
      throw Refusal{CUDA_ERROR_NOT_READY};
    Drain(event->stream, event->position);
  });
}

// Modules and launches.

CUresult cuModuleLoadDataEx(CUmodule* module, const void* text, unsigned,
                            CUjit_option*, void**) {
  IN_CONTEXT(*module = new CUmod_st{
                 Current(),
                 std::make_shared<Module>(static_cast<const char*>(text),
                                          CurrentMemory())});
}

CUresult cuModuleUnload(CUmodule module) {
  IN_CONTEXT(
      Require(module->context == Current(), "the module is another context's");
      delete module);
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module,
                             const char* name) {
  IN_CONTEXT(*function = new CUfunc_st{module->context, module->module,
                                       &module->module->functions.at(name)});
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                        unsigned grid_z, unsigned block_x, unsigned block_y,
                        unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  IN_CONTEXT(Enqueue(stream, Launcher({function, grid_x, grid_y, grid_z,
                                       block_x, block_y, block_z, shared_bytes,
                                       parameters, extra, nullptr, nullptr})));
}

// Graphs, which must be chains: the emulator would hide a missing dependency.

CUresult cuGraphCreate(CUgraph* graph, unsigned) {
  IN_CONTEXT(*graph = new CUgraph_st);
}

CUresult cuGraphDestroy(CUgraph graph) {
  IN_CONTEXT(for (CUgraphNode node : graph->nodes) node->graph = nullptr;
             delete graph);
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph,
                              const CUgraphNode* dependencies, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS* launch) {
  return Api(__func__, [&] {
    Require(graph->nodes.empty()
                ? count == 0
                : count == 1 && *dependencies == graph->nodes.back(),
            "the graph is not a chain");
    graph->nodes.push_back(*node =
                               new CUgraphNode_st{graph, Launcher(*launch)});
  });
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph,
                            unsigned long long) {
  IN_CONTEXT(*executable = new CUgraphExec_st;
             for (CUgraphNode node : graph->nodes) {
               (*executable)->launches.emplace_back(node, node->launch);
             });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable,
                                        CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* launch) {
  return Api(__func__, [&] {
    auto& launches = executable->launches;
    const auto found =
        std::find_if(launches.begin(), launches.end(),
                     [&](const auto& each) { return each.first == node; });
    Require(node->graph != nullptr && found != launches.end(),
            "the node is not in the graph");
    found->second = Launcher(*launch);
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  IN_CONTEXT(for (const auto& each : executable->launches)
                 Enqueue(stream, each.second));
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  IN_CONTEXT(delete executable);
}

}  // extern "C"
