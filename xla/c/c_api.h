/* The C API: reads and sets the process's flags, which are the ones that Python
 * sees as numfuse.flags.
 *
 *   XLA_Status* status = XLA_NewStatus();
 *   XLA_ParseFlags("--xla_cpu_max_isa=AVX2", status);
 *   if (XLA_GetCode(status) != XLA_OK) puts(XLA_Message(status));
 *   XLA_DeleteStatus(status);
 *
 * A function that takes a status always sets it, unless it is null. If the
 * function fails, no flag has changed and the result is 0. Nothing here throws
 * or exits. Any thread may call any function, with a status of its own.
 *
 * The environment variables are read once, by the first use of the flags here
 * or by importing numfuse, so what is set here always wins over them. */

#ifndef XLA_C_C_API_H_
#define XLA_C_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "xla/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* numfuse's version, such as "0.1.0". */
const char* XLA_Version(void);

typedef struct XLA_Status XLA_Status;

/* A status with the code XLA_OK, or null if there is no memory. */
XLA_Status* XLA_NewStatus(void);
void XLA_DeleteStatus(XLA_Status* status);
/* Copies the message, which may be null. XLA_OK has no message. */
void XLA_SetStatus(XLA_Status* status, XLA_Code code, const char* message);
XLA_Code XLA_GetCode(const XLA_Status* status);
/* Valid until the status is next set or deleted. */
const char* XLA_Message(const XLA_Status* status);

/* Applies flags written as in NUMFUSE_FLAGS, so lists grow. */
void XLA_ParseFlags(const char* flags, XLA_Status* status);

/* Sets one flag from the text of its value, with no quoting. A list is
 * replaced. */
void XLA_SetFlag(const char* name, const char* value, XLA_Status* status);

/* Writes a flag's value, as XLA_SetFlag reads it, in the manner of snprintf:
 * at most `size` bytes with a final zero. Returns the value's full length. */
size_t XLA_GetFlag(const char* name, char* buffer, size_t size,
                   XLA_Status* status);

/* Each setter returns the value that it replaced. */

/* Off is tf_xla_auto_jit=-1. On restores the mode that this function turned
 * off, or else the default. */
bool XLA_SetCompilationEnabled(bool enabled, XLA_Status* status);
/* tf_xla_enable_lazy_compilation */
bool XLA_SetEnableLazyCompilation(bool enabled, XLA_Status* status);
/* tf_xla_cpu_global_jit */
bool XLA_SetCpuGlobalJit(bool enabled, XLA_Status* status);
/* tf_xla_auto_jit, from -1 to 2 */
int XLA_SetAutoJitMode(int mode, XLA_Status* status);
/* tf_xla_min_cluster_size */
int64_t XLA_SetMinClusterSize(int64_t size, XLA_Status* status);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif /* XLA_C_C_API_H_ */
