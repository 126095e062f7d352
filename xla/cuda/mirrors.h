// The copies on the GPU of the arrays of one call.
//
// Generated code knows an array only by its owner and its address on the host.
// Each allocation has a mirror on the GPU, and is copied only when the side
// that is about to use it is out of date. The host's memory is not touched
// until then, so that for most temporaries it is only a range of addresses.

#ifndef XLA_CUDA_MIRRORS_H_
#define XLA_CUDA_MIRRORS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "xla/cuda/device.h"
#include "xla/runtime/routine.h"

namespace xla::cuda {

// Addresses on the host that stand for memory on the GPU, and hold nothing.
struct Resident {
  char* host;
  int64_t bytes;
  CUdeviceptr device;
};

// A result that stays on the GPU.
struct KeptResult {
  Resident place;
  DeviceMemory memory;
};

// An `owner` is as python/numfuse/_native.pyi describes.
class Mirrors {
 public:
  // `wait` returns once the GPU has done the work that it was given.
  Mirrors(Device& device, std::function<void()> wait)
      : device_(device), wait_(std::move(wait)) {}

  // First, for each array argument. One that `is_saved` can be restored.
  void AddArgument(int64_t owner, const Operand& array, int64_t item_size,
                   bool is_written, bool is_saved);
  // Then once. Arguments that overlap get one mirror.
  void Start(const std::vector<Resident>& residents);

  // For a new block, whose contents need no copying. Any other block is taken
  // to hold data.
  void AddBlock(int64_t owner);
  void Forget(int64_t owner);

  // Where `host` is on the GPU, once the mirror is up to date.
  CUdeviceptr ToDevice(int64_t owner, const char* host, bool writes);
  void ToHost(int64_t owner, bool writes);
  // Fetches these bytes alone.
  void Read(int64_t owner, const char* host, int64_t bytes, void* to);

  // A result stays on the GPU if some argument came from there.
  void AddResult(int64_t owner);
  std::vector<KeptResult> TakeKeptResults();

  // At the end: gives the caller the writes to arguments, or undoes them.
  void Commit();
  void Restore();

 private:
  struct Argument {
    int64_t owner;
    char* data;
    std::vector<int64_t> shape, strides;
    int64_t item_size;
    bool is_written, is_saved;
    char *begin, *end;  // Of the bytes that it spans.
  };

  struct Mirror {
    char* host;
    int64_t bytes;
    bool is_host_current = true, is_device_current = false;
    CUdeviceptr device = 0;
    DeviceMemory memory = nullptr;
    bool is_argument = false, is_resident = false, is_saved = false;
    bool is_kept = false;
    std::vector<const Argument*> written = {};
    // What a saved mirror held at first, from just before its first change.
    std::vector<char> host_original = {};
    DeviceMemory device_original = nullptr;
  };

  Mirror* Find(int64_t owner) const;
  Mirror& OfBlock(int64_t owner);
  void AddGroup(const Argument* first, const Argument* last, char* end,
                const std::vector<Resident>& residents);
  void Upload(Mirror& mirror);
  void Download(Mirror& mirror);
  void SaveHost(Mirror& mirror);
  void SaveDevice(Mirror& mirror);

  Device& device_;
  const std::function<void()> wait_;
  std::vector<Argument> arguments_;
  std::vector<std::shared_ptr<Mirror>> groups_;  // Those of the arguments.
  std::unordered_map<int64_t, std::shared_ptr<Mirror>> by_owner_;
  bool has_residents_ = false;
};

}  // namespace xla::cuda

#endif  // XLA_CUDA_MIRRORS_H_
