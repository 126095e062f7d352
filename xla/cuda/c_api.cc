#include "xla/cuda/c_api.h"

#include <new>
#include <string>
#include <utility>
#include <vector>

#include "xla/cuda/call.h"
#include "xla/cuda/error.h"
#include "xla/cuda/routines.h"
#include "xla/cuda/shared_library.h"
#include "xla/runtime/fp_scope.h"

namespace xla::cuda {
namespace {

constexpr int64_t kWritten = 1, kSaved = 2;

PollFunction* poll_host;
CustomOpFunction* run_custom_op;

struct Running {
  Call call;
  std::vector<Resident> residents;
  Status status = kOk;  // Of the first failure.
};

struct ThreadState {
  Running* running = nullptr;  // A signal handler may start another inside it.
  int ordinal = 0;
  std::vector<Resident> lent;
  std::vector<KeptResult> kept;
  std::string error;
  bool is_memory_error = false;
};

thread_local ThreadState state;

Status Fail(const char* text, bool is_memory) {
  state.error = text;
  state.is_memory_error = is_memory;
  return kFailed;
}

template <typename Work>
Status Try(Work work) noexcept {
  const FpScope keeps_arithmetic;  // The driver's flags are not the user's.
  try {
    work();
    return kOk;
  } catch (const Interrupted&) {
    return kInterrupted;
  } catch (const OutOfMemory& error) {
    return Fail(error.what(), true);
  } catch (const std::bad_alloc&) {
    return Fail("the host has no memory left for a copy of an array", true);
  } catch (const std::exception& error) {
    return Fail(error.what(), false);
  }
}

template <typename Work>
Status OnDevice(int ordinal, Work work) noexcept {
  return Try([&] {
    Device& device = Device::Get(ordinal);
    const ContextScope scope(device.context);
    work(device);
  });
}

// A step of the running call, unless an earlier one has failed.
template <typename Work>
Status Step(Work work) noexcept {
  Running& running = *state.running;
  if (running.status == kOk) running.status = Try([&] { work(running.call); });
  return running.status;
}

void End(Call& call, Status status) {
  if (status == kRestart) {
    call.mirrors().Restore();
    call.device().stream.Synchronize();
  } else if (status == kOk || (status >= kFirstCheck && status != kFailed)) {
    call.Wait();
    call.mirrors().Commit();
  }
  if (status != kOk) return;
  for (KeptResult& result : call.mirrors().TakeKeptResults()) {
    state.kept.push_back(std::move(result));
  }
}

int64_t Exported(DeviceMemory memory) {
  memory->is_shared = true;
  return reinterpret_cast<int64_t>(new DeviceMemory(std::move(memory)));
}

}  // namespace

void xla_cuda_configure(PollFunction* poll, CustomOpFunction* custom_op,
                        const char* const* library_folders, int64_t count) {
  poll_host = poll;
  run_custom_op = custom_op;
  SetLibraryFolders({library_folders, library_folders + count});
}

const char* xla_cuda_error(int64_t* is_memory) {
  *is_memory = state.is_memory_error;
  return state.error.c_str();
}

Status xla_cuda_open(int64_t ordinal, int64_t* stream) {
  return OnDevice(ordinal, [&](Device& device) {
    *stream = reinterpret_cast<int64_t>(device.stream.Flush());
  });
}

Status xla_cuda_new_program(const char* ptx, int64_t kernel_count,
                            Program** program) {
  return Try([&] { *program = new Program(ptx, kernel_count); });
}

void xla_cuda_delete_program(Program* program) { delete program; }

Status xla_cuda_new_memory(int64_t ordinal, int64_t bytes, int64_t memory[2]) {
  return OnDevice(ordinal, [&](Device& device) {
    DeviceMemory made = device.pool.Allocate(bytes);
    memory[1] = made->address;
    memory[0] = Exported(std::move(made));
  });
}

void xla_cuda_delete_memory(int64_t ordinal, void* handle) {
  delete static_cast<DeviceMemory*>(handle);
  // This may come between a failure and the question of what it was.
  const std::string error = state.error;
  const bool is_memory_error = state.is_memory_error;
  OnDevice(ordinal, [](Device& device) { device.pool.Trim(); });
  Fail(error.c_str(), is_memory_error);
}

Status xla_cuda_bytes_in_use(int64_t ordinal, int64_t* bytes) {
  return OnDevice(ordinal,
                  [&](Device& device) { *bytes = device.pool.bytes_in_use(); });
}

Status xla_cuda_copy(int64_t ordinal, void* host, int64_t address,
                     int64_t bytes, int64_t to_host) {
  return OnDevice(ordinal, [&](Device& device) {
    to_host ? device.stream.CopyToHost(host, address, bytes)
            : device.stream.CopyToDevice(address, host, bytes);
  });
}

void xla_cuda_lend(int64_t ordinal, const int64_t* ranges, int64_t count) {
  state.ordinal = ordinal;
  state.lent.clear();
  for (; count > 0; --count, ranges += 3) {
    state.lent.push_back({reinterpret_cast<char*>(ranges[0]), ranges[1],
                          static_cast<CUdeviceptr>(ranges[2])});
  }
}

bool xla_cuda_take_result(int64_t result[4]) {
  if (state.kept.empty()) return false;
  auto& [place, memory] = state.kept.back();
  result[0] = reinterpret_cast<int64_t>(place.host);
  result[1] = place.bytes;
  result[2] = place.device;
  result[3] = Exported(std::move(memory));
  state.kept.pop_back();
  return true;
}

Status xla_cuda_run(Program* program, Launcher* launcher, Context* context,
                    const int64_t* args, int64_t* results) {
  const auto poll = [context] {
    if (poll_host(context) != kOk) throw Interrupted();
  };
  Running* const outer = state.running;
  Status status = kOk;
  int32_t fp_flags = FpFlags();
  const FpControl fp_control = GetFpControl();
  const Status ending = Try([&] {
    poll();  // It releases the GIL before anything can block.
    Device& device = Device::Get(state.ordinal);
    {
      Running running{{device, *program, poll}, state.lent};
      state.running = &running;
      SetFpControl(fp_control);
      SetFpFlags(fp_flags);
      status = launcher(context, args, results);
      fp_flags = FpFlags();
      End(running.call, status);
    }
    const ContextScope scope(device.context);
    device.pool.Trim();
  });
  state.running = outer;
  SetFpFlags(fp_flags);
  return ending != kOk ? ending : status;
}

Status xla_cuda_argument(int64_t owner, const int64_t* array, int64_t item_size,
                         int64_t flags) {
  return Step([&](Call& call) {
    call.mirrors().AddArgument(owner, OperandReader(array).Next(), item_size,
                               flags & kWritten, flags & kSaved);
  });
}

Status xla_cuda_start() {
  return Step(
      [](Call& call) { call.mirrors().Start(state.running->residents); });
}

Status xla_cuda_allocated(int64_t owner) {
  return Step([&](Call& call) { call.mirrors().AddBlock(owner); });
}

void xla_cuda_forget(void* block) {
  state.running->call.mirrors().Forget(reinterpret_cast<int64_t>(block));
}

int64_t xla_cuda_address(int64_t owner, const char* host, int64_t writes) {
  int64_t address = 0;
  Step([&](Call& call) {
    address = call.mirrors().ToDevice(owner, host, writes);
  });
  return address;
}

Status xla_cuda_to_host(int64_t owner, int64_t writes) {
  return Step([&](Call& call) { call.mirrors().ToHost(owner, writes); });
}

Status xla_cuda_read(int64_t owner, const char* host, int64_t bytes, void* to) {
  return Step([&](Call& call) { call.mirrors().Read(owner, host, bytes, to); });
}

Status xla_cuda_launch(int64_t kernel, int64_t blocks, int64_t threads,
                       const int64_t* words, int64_t count, int64_t in_loop) {
  return Step([&](Call& call) {
    call.Launch(kernel, blocks, threads, words, count, in_loop);
  });
}

Status xla_cuda_end_trip() {
  return Step([](Call& call) { call.EndTrip(); });
}

Status xla_cuda_result(int64_t owner) {
  return Step([&](Call& call) { call.mirrors().AddResult(owner); });
}

#define XLA_DEFINE_ROUTINE(name, Function, ...)                            \
  Status xla_cuda_##name(Context*, const void*, const int64_t* operands) { \
    return Step([&](Call& call) {                                          \
      Function(call.device(), __VA_ARGS__, OperandReader(operands));       \
      call.NoteWork();                                                     \
    });                                                                    \
  }
#define XLA_DEFINE_ROUTINES(real, complex, precision)                       \
  XLA_DEFINE_ROUTINE(matmul_##real, MatMul, precision, false)               \
  XLA_DEFINE_ROUTINE(matmul_##complex, MatMul, precision, true)             \
  XLA_DEFINE_ROUTINE(fft_##real, Fourier, precision, Transform::kForward)   \
  XLA_DEFINE_ROUTINE(ifft_##real, Fourier, precision, Transform::kInverse)  \
  XLA_DEFINE_ROUTINE(rfft_##real, Fourier, precision, Transform::kFromReal) \
  XLA_DEFINE_ROUTINE(irfft_##real, Fourier, precision, Transform::kToReal)  \
  XLA_DEFINE_ROUTINE(conv2d_##real, Conv2d, precision)
XLA_DEFINE_ROUTINES(f32, c64, Precision::kSingle)
XLA_DEFINE_ROUTINES(f64, c128, Precision::kDouble)

Status xla_cuda_custom_op(Context* context, const void* data,
                          const int64_t* operands) {
  Status own = kOk;
  const Status status = Step([&](Call& call) {
    own = run_custom_op(context, data, operands, call.device().stream.Flush());
    call.NoteWork();
  });
  return status != kOk ? status : own;
}

}  // namespace xla::cuda
