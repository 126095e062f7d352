// What libxla_cuda.so exports, to Python (backends/cuda/runtime.py) and to
// generated code. It holds no Python, and links to nothing of numfuse's or of
// NVIDIA's.
//
// A function that gives a Status gives kOk, kInterrupted or kFailed, unless it
// says otherwise. None throws.

#ifndef XLA_CUDA_C_API_H_
#define XLA_CUDA_C_API_H_

#include <cstdint>

#include "xla/runtime/context.h"

namespace xla::cuda {

// Beyond the status of any check. xla_cuda_error() says what went wrong.
inline constexpr Status kFailed = 1 << 30;

class Program;

#pragma GCC visibility push(default)
extern "C" {

// For Python.

using PollFunction = Status(Context*);
using CustomOpFunction = Status(Context*, const void*, const int64_t*, void*);

// Comes first. The functions are xla_poll and xla_custom_op_on_gpu.
void xla_cuda_configure(PollFunction* poll, CustomOpFunction* custom_op,
                        const char* const* library_folders, int64_t count);

// This thread's last failure. `is_memory` is set if the GPU or host was full.
const char* xla_cuda_error(int64_t* is_memory);

// Gives the GPU's stream, once the GPU is known to be usable.
Status xla_cuda_open(int64_t ordinal, int64_t* stream);

Status xla_cuda_new_program(const char* ptx, int64_t kernel_count,
                            Program** program);
void xla_cuda_delete_program(Program* program);

// Memory that other libraries may be given. `memory` is a handle and an
// address.
Status xla_cuda_new_memory(int64_t ordinal, int64_t bytes, int64_t memory[2]);
void xla_cuda_delete_memory(int64_t ordinal, void* handle);
Status xla_cuda_bytes_in_use(int64_t ordinal, int64_t* bytes);
Status xla_cuda_copy(int64_t ordinal, void* host, int64_t device, int64_t bytes,
                     int64_t to_host);

// Until told otherwise, this thread's calls use that GPU, and take arguments in
// these ranges to be on it. Each is a host address, bytes and a device address.
void xla_cuda_lend(int64_t ordinal, const int64_t* ranges, int64_t count);
// Gives a result that such a call left on the GPU: a range, and the handle of
// its memory. False if there are no more.
bool xla_cuda_take_result(int64_t result[4]);

// For generated code. Mirrors (see mirrors.h) says what most of these do.

using Launcher = Status(Context*, const int64_t* args, int64_t* results);

// Runs the launcher, which may call the rest, and gives its status. Writes to
// arguments are then delivered, or for a restart undone.
Status xla_cuda_run(Program* program, Launcher* launcher, Context* context,
                    const int64_t* args, int64_t* results);

// `array` is a routine's operand. The flags are 1 for written and 2 for saved.
Status xla_cuda_argument(int64_t owner, const int64_t* array, int64_t item_size,
                         int64_t flags);
Status xla_cuda_start();
Status xla_cuda_allocated(int64_t owner);
void xla_cuda_forget(void* block);
// If it fails, the next function that gives a status does.
int64_t xla_cuda_address(int64_t owner, const char* host, int64_t writes);
Status xla_cuda_to_host(int64_t owner, int64_t writes);
Status xla_cuda_read(int64_t owner, const char* host, int64_t bytes, void* to);
Status xla_cuda_launch(int64_t kernel, int64_t blocks, int64_t threads,
                       const int64_t* words, int64_t count, int64_t in_loop);
Status xla_cuda_end_trip();
Status xla_cuda_result(int64_t owner);

// Routines (see runtime/routine.h), with the operands that routines.h gives.
using Routine = Status(Context*, const void* data, const int64_t* operands);
Routine xla_cuda_matmul_f32, xla_cuda_matmul_f64, xla_cuda_matmul_c64,
    xla_cuda_matmul_c128;
Routine xla_cuda_fft_f32, xla_cuda_ifft_f32, xla_cuda_rfft_f32,
    xla_cuda_irfft_f32, xla_cuda_fft_f64, xla_cuda_ifft_f64, xla_cuda_rfft_f64,
    xla_cuda_irfft_f64;
Routine xla_cuda_conv2d_f32, xla_cuda_conv2d_f64;
// Gives what xla_custom_op_on_gpu does.
Routine xla_cuda_custom_op;

}  // extern "C"
#pragma GCC visibility pop

}  // namespace xla::cuda

#endif  // XLA_CUDA_C_API_H_
