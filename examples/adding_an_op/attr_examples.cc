// Registers each form of attr, and prints the registry as numfuse reads it.

#include <iostream>

#include "xla/ops/api/op.h"
#include "xla/ops/op_library.h"

REGISTER_OP("RestrictedTypeExample").Attr("t: {int32, float, bool}");
REGISTER_OP("NumberType").Attr("t: numbertype");
REGISTER_OP("RealNumberOrBoolType").Attr("t: {realnumbertype, bool}");
REGISTER_OP("EnumExample").Attr("e: {'apple', 'orange'}");
REGISTER_OP("MinIntExample").Attr("a: int >= 2");
REGISTER_OP("TypeListExample").Attr("a: list({int32, float}) >= 3");

REGISTER_OP("AttrDefaultExampleForAllTypes")
    .Attr("s: string = 'foo'")
    .Attr("i: int = 0")
    .Attr("f: float = 1.5")
    .Attr("b: bool = true")
    .Attr("ty: type = DT_INT32")
    .Attr("sh: shape = { dim { size: 1 } dim { size: 2 } }")
    .Attr("te: tensor = { dtype: DT_INT32 int_val: 5 }")
    .Attr("l_empty: list(int) = []")
    .Attr("l_int: list(int) = [2, 3, 5, 7]");

REGISTER_OP("SameListInputExample")
    .Attr("N: int >= 1")
    .Attr("T: type")
    .Input("in: N * T")
    .Output("out: T");

int main() {
  for (const xla::OpDef& op : xla::ReadOps(*XLA_GetOpLibrary())) {
    std::cout << xla::Summary(op);
  }
}
