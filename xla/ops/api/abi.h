/* The binary interface between numfuse and a library of custom ops.
 *
 * It is plain C, so the two may come from different compilers. A library
 * exports one function, XLA_GetOpLibrary, and imports nothing from numfuse.
 * Most authors use op.h instead, which is written on this file.
 *
 * No function on either side may throw. A function of a context that "fails"
 * has already reported why, and its caller should return. A context, and what
 * it points to, serves only the call and the thread that it is given to. */

#ifndef XLA_OPS_API_ABI_H_
#define XLA_OPS_API_ABI_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "xla/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Raised by every change in this file that a built library could notice. */
#define XLA_OP_ABI_VERSION 1

#define XLA_MAX_RANK 64

typedef enum XLA_DataType {
  XLA_BOOL,
  XLA_INT8,
  XLA_INT16,
  XLA_INT32,
  XLA_INT64,
  XLA_UINT8,
  XLA_UINT16,
  XLA_UINT32,
  XLA_UINT64,
  XLA_FLOAT16,
  XLA_FLOAT32,
  XLA_FLOAT64,
  XLA_COMPLEX64,
  XLA_COMPLEX128,
  XLA_STRING /* Each element is an XLA_Text. */
} XLA_DataType;

/* UTF-8, with no final zero. */
typedef struct XLA_Text {
  const char* data;
  size_t size;
} XLA_Text;

/* Aligned elements in C order, without gaps. */
typedef struct XLA_Tensor {
  void* data;
  const int64_t* shape;
  int32_t rank;
  int32_t dtype;
} XLA_Tensor;

typedef enum XLA_AttrKind {
  XLA_ATTR_STRING,
  XLA_ATTR_INT,
  XLA_ATTR_FLOAT,
  XLA_ATTR_BOOL,
  XLA_ATTR_TYPE,
  XLA_ATTR_SHAPE,
  XLA_ATTR_TENSOR
} XLA_AttrKind;

/* An attr's value, or one item of a list. It lives as long as the kernel. */
typedef struct XLA_AttrItem {
  int64_t integer; /* An int, a bool or a type. */
  double real;
  XLA_Text text;
  XLA_Tensor tensor; /* A tensor, or a shape. */
} XLA_AttrItem;

typedef struct XLA_OpContext XLA_OpContext;
struct XLA_OpContext {
  /* Reports a failure with an XLA_Code. The first report counts. */
  void (*fail)(XLA_OpContext* context, int32_t code, const char* message);
  /* Gives the number of items in an attr, and fills in the one at `index` if
   * there is one. Fails with -1 unless the attr is declared with this kind. */
  int64_t (*attr)(XLA_OpContext* context, const char* name, int32_t kind,
                  bool is_list, int64_t index, XLA_AttrItem* item);
};

typedef enum XLA_DimOpcode {
  XLA_DIM_CONSTANT, /* Pushes `value`. */
  XLA_DIM_INPUT,    /* Pushes the size of axis `value` of `input`. */
  XLA_DIM_DIVIDE,   /* Divides by `value`, which is positive; rounds down. */
  XLA_DIM_ADD,      /* This and the rest replace two numbers by one. */
  XLA_DIM_SUBTRACT,
  XLA_DIM_MULTIPLY,
  XLA_DIM_MIN,
  XLA_DIM_MAX
} XLA_DimOpcode;

typedef struct XLA_DimStep {
  int32_t opcode;
  int32_t input;
  int64_t value;
} XLA_DimStep;

/* A formula for a size, in postfix order. A shape function sees no sizes, since
 * one compiled function serves many. */
typedef struct XLA_Dim {
  const XLA_DimStep* steps;
  size_t count;
} XLA_Dim;

/* Inputs and outputs are numbered with their lists flattened. */
typedef struct XLA_ShapeContext XLA_ShapeContext;
struct XLA_ShapeContext {
  XLA_OpContext op;
  const int32_t* input_ranks;
  int32_t input_count;
  int32_t output_count;
  /* Refuses calls unless a == b, or with `or_less` unless a <= b. */
  void (*require)(XLA_ShapeContext* context, XLA_Dim a, XLA_Dim b, bool or_less,
                  const char* message);
  /* With null `dims` and a rank above 0, the kernel allocates the output. It
   * also does, at any rank, for an output that is never set. */
  void (*set_output)(XLA_ShapeContext* context, int32_t index, int32_t rank,
                     const XLA_Dim* dims);
};

/* Returns false to stop the loop. */
typedef bool (*XLA_LoopBody)(void* closure, int64_t begin, int64_t end);

typedef struct XLA_KernelContext XLA_KernelContext;
struct XLA_KernelContext {
  XLA_OpContext op;
  const XLA_Tensor* inputs;
  const XLA_Tensor* outputs; /* One that is yet to be allocated has rank -1. */
  int32_t input_count;
  int32_t output_count;
  int32_t thread_count;
  /* Fills in outputs[index], or fails with false. */
  bool (*allocate_output)(XLA_KernelContext* context, int32_t index,
                          int32_t rank, const int64_t* shape);
  /* 64-byte aligned memory that lasts until the outputs have been read, so
   * strings may lie in it. Fails with null. */
  void* (*allocate_temp)(XLA_KernelContext* context, int64_t bytes);
  /* Runs `body` on pieces that cover [0, count), on numfuse's threads. Gives
   * false if a body did, or if the call is interrupted. */
  bool (*parallel_for)(XLA_KernelContext* context, int64_t count,
                       XLA_LoopBody body, void* closure);
  /* Lets other Python threads run. Fails with false after Ctrl-C. */
  bool (*poll)(XLA_KernelContext* context);
  /* For a GPU kernel alone: the CUstream to which it must add its work. The
   * data of its inputs and outputs is on the GPU. */
  void* stream;
};

typedef struct XLA_Specs {
  const char* const* items;
  size_t count;
} XLA_Specs;

typedef struct XLA_OpDef {
  const char* name;
  const char* doc; /* May be null. */
  XLA_Specs inputs;
  XLA_Specs outputs;
  XLA_Specs attrs;
  bool is_stateful;
  void (*infer_shapes)(void* closure, XLA_ShapeContext* context); /* Or null. */
  void* closure;
} XLA_OpDef;

typedef enum XLA_Device { XLA_DEVICE_CPU, XLA_DEVICE_GPU } XLA_Device;

typedef struct XLA_TypeConstraint {
  const char* attr;
  int32_t dtype;
} XLA_TypeConstraint;

typedef struct XLA_KernelDef {
  const char* op;
  int32_t device;
  const XLA_TypeConstraint* constraints;
  size_t constraint_count;
  /* Makes the state for one set of attrs. It and `destroy` may be null. */
  void* (*create)(XLA_OpContext* context);
  /* Several threads may run this on one state at once. */
  void (*compute)(const void* state, XLA_KernelContext* context);
  void (*destroy)(void* state); /* Is not given null. */
} XLA_KernelDef;

typedef struct XLA_OpLibrary {
  int32_t abi_version; /* Comes first in every version. */
  const XLA_OpDef* ops;
  size_t op_count;
  const XLA_KernelDef* kernels;
  size_t kernel_count;
} XLA_OpLibrary;

/* The type of XLA_GetOpLibrary. What it gives must live for ever. */
typedef const XLA_OpLibrary* XLA_GetOpLibraryFunction(void);

#ifdef __cplusplus
}
#endif

#endif /* XLA_OPS_API_ABI_H_ */
