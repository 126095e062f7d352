#include "xla/cuda/device.h"

#include <string>

#include "xla/cuda/error.h"

namespace xla::cuda {
namespace {

// The compute capability that the PTX is written for, times ten.
constexpr int kMinCapability = 75;
// The pool keeps at most one part in so many of the GPU's memory between calls.
constexpr int kKeptShare = 4;

int Attribute(CUdevice device, CUdevice_attribute attribute) {
  int value;
  Check(Driver().cuDeviceGetAttribute(&value, attribute, device),
        "describe itself");
  return value;
}

CUdevice Find(int ordinal) {
  int count;
  Check(Driver().cuDeviceGetCount(&count), "be counted");
  const std::string name = "GPU " + std::to_string(ordinal);
  if (ordinal < 0 || ordinal >= count) {
    throw Error("device='cuda' found no NVIDIA " + name + ", among " +
                std::to_string(count) + "; check CUDA_VISIBLE_DEVICES");
  }
  CUdevice device;
  Check(Driver().cuDeviceGet(&device, ordinal), "be opened");
  const int major =
      Attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const int minor =
      Attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (10 * major + minor < kMinCapability) {
    throw Error(name + " has compute capability " + std::to_string(major) +
                "." + std::to_string(minor) + ", and numfuse needs 7.5");
  }
  return device;
}

}  // namespace

Device& Device::Get(int ordinal) {
  if (IsForked()) {
    throw Error(
        "CUDA cannot be used in a process that was forked after it started; "
        "use the start method 'spawn'");
  }
  static std::mutex mutex;
  static auto& devices = *new std::map<int, Device*>;
  const std::lock_guard lock(mutex);
  Device*& known = devices[ordinal];
  if (known != nullptr) return *known;
  const CUdevice device = Find(ordinal);
  size_t total;
  Check(Driver().cuDeviceTotalMem(&total, device), "describe itself");
  CUcontext context;
  Check(Driver().cuDevicePrimaryCtxRetain(&context, device), "make a context");
  const ContextScope scope(context);
  return *(known = new Device(ordinal, context, total / kKeptShare));
}

}  // namespace xla::cuda
