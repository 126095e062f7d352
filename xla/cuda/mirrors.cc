#include "xla/cuda/mirrors.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "xla/runtime/block.h"

namespace xla::cuda {
namespace {

// No element needs more.
constexpr uintptr_t kAlignment = 16;

// A block that was only reserved has small pages, which take longer to fault in
// than to fill.
void AskForHugePages(char* data, int64_t bytes) {
  constexpr int64_t kHugePage = 2 << 20;
  const int64_t gap = -reinterpret_cast<uintptr_t>(data) % kHugePage;
  if (bytes < gap + kHugePage) return;
  madvise(data + gap, (bytes - gap) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

// Copies the elements of an array between two places with the same strides.
void CopyElements(char* to, const char* from, const int64_t* shape,
                  const int64_t* strides, int rank, int64_t item_size) {
  if (rank == 0 || (rank == 1 && strides[0] == item_size)) {
    std::memcpy(to, from, rank == 0 ? item_size : shape[0] * item_size);
    return;
  }
  for (int64_t i = 0; i < shape[0]; ++i) {
    CopyElements(to + i * strides[0], from + i * strides[0], shape + 1,
                 strides + 1, rank - 1, item_size);
  }
}

}  // namespace

void Mirrors::AddArgument(int64_t owner, const Operand& array,
                          int64_t item_size, bool is_written, bool is_saved) {
  char *begin = array.data, *end = array.data;
  if (array.Count(array.rank) > 0) {
    end += item_size;
    for (int axis = 0; axis < array.rank; ++axis) {
      const int64_t reach = (array.shape[axis] - 1) * array.strides[axis];
      (reach < 0 ? begin : end) += reach;
    }
  }
  arguments_.push_back({owner,
                        array.data,
                        {array.shape, array.shape + array.rank},
                        {array.strides, array.strides + array.rank},
                        item_size,
                        is_written && begin != end,
                        is_saved,
                        begin,
                        end});
}

void Mirrors::Start(const std::vector<Resident>& residents) {
  std::sort(
      arguments_.begin(), arguments_.end(),
      [](const Argument& a, const Argument& b) { return a.begin < b.begin; });
  const Argument* const stop = arguments_.data() + arguments_.size();
  for (const Argument *first = arguments_.data(), *last; first != stop;
       first = last) {
    char* end = first->end;
    for (last = first + 1; last != stop && last->begin < end; ++last) {
      end = std::max(end, last->end);
    }
    AddGroup(first, last, end, residents);
  }
}

void Mirrors::AddGroup(const Argument* first, const Argument* last, char* end,
                       const std::vector<Resident>& residents) {
  const auto mirror =
      std::make_shared<Mirror>(Mirror{first->begin, end - first->begin});
  mirror->is_argument = true;
  for (const Argument* argument = first; argument != last; ++argument) {
    by_owner_[argument->owner] = mirror;
    mirror->is_saved |= argument->is_saved;
    if (argument->is_written) mirror->written.push_back(argument);
  }
  for (const Resident& resident : residents) {
    if (resident.host <= mirror->host &&
        end <= resident.host + resident.bytes) {
      mirror->device = resident.device + (mirror->host - resident.host);
      mirror->is_resident = mirror->is_device_current = has_residents_ = true;
      mirror->is_host_current = false;
    }
  }
  if (!mirror->is_resident && last - first > 1) {
    // Their dtypes may differ, and each must stay aligned.
    const int64_t skew = reinterpret_cast<uintptr_t>(mirror->host) % kAlignment;
    mirror->memory = device_.pool.Allocate(skew + mirror->bytes);
    mirror->device = mirror->memory->address + skew;
  }
  groups_.push_back(mirror);
}

Mirrors::Mirror* Mirrors::Find(int64_t owner) const {
  const auto found = by_owner_.find(owner & ~kViewBit);
  return found == by_owner_.end() ? nullptr : found->second.get();
}

Mirrors::Mirror& Mirrors::OfBlock(int64_t owner) {
  if (Mirror* known = Find(owner)) return *known;
  char* const data = reinterpret_cast<char*>(owner & ~kViewBit);
  const auto mirror =
      std::make_shared<Mirror>(Mirror{data, BlockHeader::Of(data)->bytes});
  return *(by_owner_[owner & ~kViewBit] = mirror);
}

void Mirrors::AddBlock(int64_t owner) {
  OfBlock(owner).is_device_current = true;
}

void Mirrors::Forget(int64_t owner) { by_owner_.erase(owner); }

void Mirrors::Upload(Mirror& mirror) {
  if (mirror.device == 0) {
    mirror.memory = device_.pool.Allocate(mirror.bytes);
    mirror.device = mirror.memory->address;
  }
  if (mirror.is_device_current) return;
  SaveDevice(mirror);
  wait_();
  device_.stream.CopyToDevice(mirror.device, mirror.host, mirror.bytes);
  mirror.is_device_current = true;
}

// Only the elements of the caller's arrays are written: other threads may be
// using the gaps between them.
void Mirrors::Download(Mirror& mirror) {
  if (mirror.is_host_current) return;
  wait_();
  if (!mirror.is_argument || mirror.is_resident) {
    AskForHugePages(mirror.host, mirror.bytes);
    device_.stream.CopyToHost(mirror.host, mirror.device, mirror.bytes);
  } else {
    SaveHost(mirror);
    for (const Argument* array : mirror.written) {
      const int rank = array->shape.size();
      const Operand elements{array->data, rank, array->shape.data(), nullptr};
      const int64_t bytes = array->end - array->begin;
      const CUdeviceptr from = mirror.device + (array->begin - mirror.host);
      if (elements.Count(rank) * array->item_size == bytes) {
        device_.stream.CopyToHost(array->begin, from, bytes);
        continue;
      }
      const std::unique_ptr<char[]> span(new char[bytes]);
      device_.stream.CopyToHost(span.get(), from, bytes);
      CopyElements(array->data, span.get() + (array->data - array->begin),
                   array->shape.data(), array->strides.data(), rank,
                   array->item_size);
    }
  }
  mirror.is_host_current = true;
}

void Mirrors::SaveHost(Mirror& mirror) {
  if (mirror.is_saved && !mirror.is_resident && mirror.host_original.empty()) {
    mirror.host_original.assign(mirror.host, mirror.host + mirror.bytes);
  }
}

void Mirrors::SaveDevice(Mirror& mirror) {
  if (!mirror.is_saved || !mirror.is_resident || mirror.device_original ||
      mirror.bytes == 0) {
    return;
  }
  DeviceMemory copy = device_.pool.Allocate(mirror.bytes);
  Check(Driver().cuMemcpyDtoDAsync(copy->address, mirror.device, mirror.bytes,
                                   device_.stream.Flush()),
        "copy an array");
  mirror.device_original = std::move(copy);
}

CUdeviceptr Mirrors::ToDevice(int64_t owner, const char* host, bool writes) {
  Mirror& mirror = OfBlock(owner);
  Upload(mirror);
  if (writes) {
    SaveDevice(mirror);
    mirror.is_host_current = false;
  }
  return mirror.device + (host - mirror.host);
}

void Mirrors::ToHost(int64_t owner, bool writes) {
  Mirror* const mirror = Find(owner);
  if (mirror == nullptr) return;
  Download(*mirror);
  if (writes) {
    SaveHost(*mirror);
    mirror->is_device_current = false;
  }
}

void Mirrors::Read(int64_t owner, const char* host, int64_t bytes, void* to) {
  const Mirror* const mirror = Find(owner);
  if (mirror == nullptr || mirror->is_host_current) {
    std::memcpy(to, host, bytes);
    return;
  }
  wait_();
  device_.stream.CopyToHost(to, mirror->device + (host - mirror->host), bytes);
}

void Mirrors::AddResult(int64_t owner) {
  Mirror* const mirror = Find(owner);
  if (mirror == nullptr || mirror->is_argument) return;
  mirror->is_kept = has_residents_ && !mirror->is_host_current;
  if (!mirror->is_kept) Download(*mirror);
}

std::vector<KeptResult> Mirrors::TakeKeptResults() {
  std::vector<KeptResult> kept;
  for (const auto& [owner, mirror] : by_owner_) {
    if (!mirror->is_kept) continue;
    kept.push_back({{mirror->host, mirror->bytes, mirror->device},
                    std::move(mirror->memory)});
  }
  return kept;
}

void Mirrors::Commit() {
  for (const std::shared_ptr<Mirror>& mirror : groups_) {
    if (mirror->written.empty()) continue;
    mirror->is_saved = false;
    mirror->is_resident ? Upload(*mirror) : Download(*mirror);
  }
}

void Mirrors::Restore() {
  for (const std::shared_ptr<Mirror>& mirror : groups_) {
    if (mirror->device_original) {
      Check(Driver().cuMemcpyDtoDAsync(mirror->device,
                                       mirror->device_original->address,
                                       mirror->bytes, device_.stream.Flush()),
            "copy an array");
    }
    if (mirror->host_original.empty()) continue;
    for (const Argument* array : mirror->written) {
      CopyElements(array->data,
                   mirror->host_original.data() + (array->data - mirror->host),
                   array->shape.data(), array->strides.data(),
                   array->shape.size(), array->item_size);
    }
  }
}

}  // namespace xla::cuda
