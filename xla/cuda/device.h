// One GPU: its primary context, which CuPy, PyTorch and JAX use too, a stream
// and a pool of memory.

#ifndef XLA_CUDA_DEVICE_H_
#define XLA_CUDA_DEVICE_H_

#include <map>
#include <mutex>

#include "xla/cuda/driver.h"
#include "xla/cuda/memory_pool.h"
#include "xla/cuda/stream.h"

namespace xla::cuda {

struct Device {
  // Throws an Error if there is no such GPU, or none that numfuse can use.
  // Devices are never destroyed, because the driver may be gone by then.
  static Device& Get(int ordinal);

  const int ordinal;
  const CUcontext context;
  Stream stream;
  MemoryPool pool;

 private:
  Device(int ordinal, CUcontext context, int64_t max_kept_bytes)
      : ordinal(ordinal), context(context), pool(stream, max_kept_bytes) {}
};

// Runs `work(state)` on this device's State, such as a library's handle, which
// is made from the device on first use. One thread does so at a time.
template <typename State, typename Work>
void With(Device& device, Work work) {
  static std::mutex mutex;
  static auto& states = *new std::map<int, State>;
  const std::lock_guard lock(mutex);
  work(states.try_emplace(device.ordinal, device).first->second);
}

}  // namespace xla::cuda

#endif  // XLA_CUDA_DEVICE_H_
