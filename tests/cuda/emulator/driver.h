// A stand-in for libcuda.so.1, with two GPUs, which tests load in its place.
//
// It is as unhelpful as the real driver may be: nothing on a stream happens
// until something waits for it. A call that the real driver would refuse, or
// whose effect it leaves undefined, is recorded as a fault.

#ifndef TESTS_CUDA_EMULATOR_DRIVER_H_
#define TESTS_CUDA_EMULATOR_DRIVER_H_

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <string>

#include "tests/cuda/emulator/memory.h"

namespace emulator {

// Runs one function of the API, under the lock, and counts it by name. Unless a
// context is current and no Fault is thrown, it gives an error.
CUresult Api(const char* name, const std::function<void()>& work);

// These are for use inside Api().
void Require(bool condition, const char* what);
AddressSpace& CurrentMemory();
void Enqueue(CUstream stream, std::function<void()> work);

}  // namespace emulator

#endif  // TESTS_CUDA_EMULATOR_DRIVER_H_
