/* An op written on the C ABI alone. Macros put faults in it. */

#include "xla/ops/api/abi.h"

#ifndef VERSION
#define VERSION XLA_OP_ABI_VERSION
#endif
#ifndef NAME
#define NAME "Answer"
#endif
#ifndef OUTPUT
#define OUTPUT "y: int64"
#endif
#ifndef ATTR
#define ATTR "a: int = 0"
#endif
#ifndef OPS
#define OPS 1
#endif
#ifndef KERNELS
#define KERNELS 1
#endif
#ifndef RANK
#define RANK 0
#endif
#ifndef ANSWER
#define ANSWER 42
#endif

static void InferShapes(void* closure, XLA_ShapeContext* context) {
  const XLA_DimStep step = {XLA_DIM_CONSTANT, 0, RANK};
  const XLA_Dim dims[] = {{&step, 1}, {&step, 0}};
  (void)closure;
  context->set_output(context, 0, RANK, dims);
}

static void Compute(const void* state, XLA_KernelContext* context) {
  (void)state;
  *(int64_t*)context->outputs[0].data = ANSWER;
}

static const char* const outputs[] = {OUTPUT};
static const char* const attrs[] = {ATTR};

#define OP \
  {NAME, NULL, {NULL, 0}, {outputs, 1}, {attrs, 1}, false, InferShapes, NULL}
#define KERNEL {NAME, XLA_DEVICE_CPU, NULL, 0, NULL, Compute, NULL}

static const XLA_OpDef ops[] = {OP, OP};
static const XLA_KernelDef kernels[] = {KERNEL, KERNEL};
static const XLA_OpLibrary library = {VERSION, ops, OPS, kernels, KERNELS};

const XLA_OpLibrary* XLA_GetOpLibrary(void) { return &library; }
