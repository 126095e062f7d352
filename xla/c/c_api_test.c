/* In plain C, so that it also proves that the header is. */

#define _POSIX_C_SOURCE 200112L /* For setenv. */

#include "xla/c/c_api.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int failures = 0;

static void Expect(bool holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: expected %s\n", __FILE__, line, condition);
  ++failures;
}

#define EXPECT(condition) Expect(condition, #condition, __LINE__)

static bool FlagIs(const char* name, const char* expected) {
  char value[64];
  XLA_GetFlag(name, value, sizeof value, NULL);
  return strcmp(value, expected) == 0;
}

static bool IsRefused(const XLA_Status* status, const char* words) {
  return XLA_GetCode(status) == XLA_INVALID_ARGUMENT &&
         strstr(XLA_Message(status), words) != NULL;
}

static void TestStatus(XLA_Status* status) {
  char message[] = "lost";
  EXPECT(XLA_GetCode(status) == XLA_OK && *XLA_Message(status) == '\0');
  XLA_SetStatus(status, XLA_NOT_FOUND, message);
  message[0] = 'c';
  EXPECT(XLA_GetCode(status) == XLA_NOT_FOUND);
  EXPECT(strcmp(XLA_Message(status), "lost") == 0);
  XLA_SetStatus(status, XLA_OK, message);
  EXPECT(*XLA_Message(status) == '\0');
  XLA_DeleteStatus(NULL);
}

static void TestVersion(void) {
  int major, minor, patch;
  EXPECT(sscanf(XLA_Version(), "%d.%d.%d", &major, &minor, &patch) == 3);
}

static void TestEnvironmentIsReadOnce(XLA_Status* status) {
  setenv("NUMFUSE_FLAGS", "--bogus", 1);
  EXPECT(XLA_SetMinClusterSize(5, status) == 0);
  EXPECT(IsRefused(status, "NUMFUSE_FLAGS, at '--bogus'"));
  setenv("NUMFUSE_FLAGS", "--tf_xla_min_cluster_size=7", 1);
  EXPECT(XLA_SetMinClusterSize(5, status) == 7);
  EXPECT(XLA_GetCode(status) == XLA_OK);
  EXPECT(XLA_SetMinClusterSize(4, status) == 5);
}

static void TestParsing(XLA_Status* status) {
  XLA_ParseFlags("--xla_dump_to='a b' --xla_cpu_max_isa=avx2", status);
  EXPECT(XLA_GetCode(status) == XLA_OK);
  EXPECT(FlagIs("xla_dump_to", "a b") && FlagIs("xla_cpu_max_isa", "AVX2"));

  XLA_ParseFlags("--xla_dump_to=c --xla_dumpto=d", status);
  EXPECT(IsRefused(status, "'--xla_dumpto=d'"));
  EXPECT(IsRefused(status, "the nearest is xla_dump_to"));
  EXPECT(FlagIs("xla_dump_to", "a b"));
  XLA_ParseFlags(NULL, status);
  EXPECT(IsRefused(status, "`flags` is null"));

  XLA_ParseFlags("--xla_disable_hlo_passes=a", status);
  XLA_ParseFlags("--xla_disable_hlo_passes=b", status);
  EXPECT(FlagIs("xla_disable_hlo_passes", "a,b"));
  XLA_SetFlag("xla_disable_hlo_passes", "c", status);
  EXPECT(FlagIs("xla_disable_hlo_passes", "c"));
}

static void TestReading(XLA_Status* status) {
  char small[4];
  XLA_SetFlag("xla_dump_to", "folder", status);
  EXPECT(XLA_GetFlag("xla_dump_to", NULL, 0, status) == 6);
  EXPECT(XLA_GetFlag("xla_dump_to", small, sizeof small, status) == 6);
  EXPECT(strcmp(small, "fol") == 0);
  EXPECT(XLA_GetFlag("bogus", small, sizeof small, status) == 0);
  EXPECT(IsRefused(status, "bogus") && small[0] == '\0');
}

static void TestSettersReturnTheOldValue(XLA_Status* status) {
  EXPECT(XLA_SetEnableLazyCompilation(false, status));
  EXPECT(FlagIs("tf_xla_enable_lazy_compilation", "false"));
  EXPECT(!XLA_SetEnableLazyCompilation(true, status));

  EXPECT(!XLA_SetCpuGlobalJit(true, status));
  EXPECT(FlagIs("tf_xla_cpu_global_jit", "true"));
  EXPECT(XLA_SetCpuGlobalJit(false, status));

  EXPECT(XLA_SetAutoJitMode(2, status) == 0);
  XLA_SetAutoJitMode(3, status);
  EXPECT(IsRefused(status, "tf_xla_auto_jit"));
  EXPECT(XLA_SetAutoJitMode(0, status) == 2);

  XLA_SetMinClusterSize(-1, status);
  EXPECT(IsRefused(status, "tf_xla_min_cluster_size"));
  EXPECT(FlagIs("tf_xla_min_cluster_size", "4"));
}

static void TestCompilationResumesInItsMode(XLA_Status* status) {
  XLA_SetAutoJitMode(2, status);
  EXPECT(XLA_SetCompilationEnabled(false, status));
  EXPECT(!XLA_SetCompilationEnabled(false, status));
  EXPECT(FlagIs("tf_xla_auto_jit", "-1"));
  EXPECT(!XLA_SetCompilationEnabled(true, status));
  EXPECT(XLA_SetCompilationEnabled(true, status));
  EXPECT(XLA_SetAutoJitMode(-1, status) == 2);
  EXPECT(!XLA_SetCompilationEnabled(true, status));
  EXPECT(FlagIs("tf_xla_auto_jit", "0"));
}

int main(void) {
  XLA_Status* status = XLA_NewStatus();
  unsetenv("TF_XLA_FLAGS");
  unsetenv("XLA_FLAGS");
  TestStatus(status);
  TestVersion();
  TestEnvironmentIsReadOnce(status);
  TestParsing(status);
  TestReading(status);
  TestSettersReturnTheOldValue(status);
  TestCompilationResumesInItsMode(status);
  XLA_DeleteStatus(status);
  return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
