"""Object files are linked alike by our own loader and by LLVM's."""

import ctypes
import math

import pytest

from numfuse.backends.cpu import host, loader, machine_code

# A call of libm, a pointer to it, a table of pointers, a jump table and floating-point constants.
IR = """
declare double @cbrt(double)
declare double @tan(double)
@functions = private constant [2 x ptr] [ptr @tan, ptr @twice]

define private double @twice(double %x) noinline {
  %y = fmul double %x, 2.0
  ret double %y
}

define double @entry(i64 %k, double %x) {
  switch i64 %k, label %other [i64 0, label %table  i64 1, label %table  i64 2, label %direct
                               i64 3, label %local  i64 4, label %address  i64 5, label %plus]
table:
  %slot = getelementptr ptr, ptr @functions, i64 %k
  %f = load ptr, ptr %slot
  %a = call double %f(double %x)
  ret double %a
direct:
  %b = call double @cbrt(double %x)
  ret double %b
local:
  %c = call double @twice(double 1.5)
  ret double %c
address:
  %kept = alloca ptr
  store volatile ptr @cbrt, ptr %kept
  %g = load volatile ptr, ptr %kept
  %d = call double %g(double 64.0)
  ret double %d
plus:
  %e = fadd double %x, 0.25
  ret double %e
other:
  ret double -1.0
}
"""


@pytest.mark.parametrize("load", [loader.load, machine_code.load])
def test_every_kind_of_reference_is_bound(load):
    with machine_code.optimized(IR, host.target()) as module:
        loaded = load(machine_code.object_code(module, host.target()), {})
    entry = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64, ctypes.c_double)(loaded.address)
    assert [entry(k, 8.0) for k in range(7)] == [math.tan(8), 16, 2, 3, 4, 8.25, -1]
