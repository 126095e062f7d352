load("//xla:xla.bzl", "xla_cc_fuzzer", "xla_cc_library", "xla_cc_test")

xla_cc_library(
    name = "spec_parser",
    srcs = [
        "attr.cc",
        "spec_parser.cc",
    ],
    hdrs = [
        "attr.h",
        "op_error.h",
        "spec_parser.h",
    ],
    visibility = ["//python/bindings:__pkg__"],
    deps = [
        "//xla/c:code",
        "//xla/ops/api",
    ],
)

xla_cc_test(
    name = "spec_parser_test",
    deps = [":spec_parser"],
)

xla_cc_library(
    name = "op_library",
    srcs = ["op_library.cc"],
    hdrs = ["op_library.h"],
    linkopts = ["-ldl"],
    visibility = [
        "//examples:__subpackages__",
        "//python/bindings:__pkg__",
    ],
    deps = [
        ":spec_parser",
        "//xla/ops/api",
        "//xla/runtime:fp_state",
    ],
)

xla_cc_library(
    name = "ops",
    srcs = [
        "bound_op.cc",
        "op_context.cc",
        "op_routines.cc",
        "shape_rule.cc",
    ],
    hdrs = [
        "bound_op.h",
        "op_context.h",
        "op_routines.h",
        "shape_rule.h",
    ],
    visibility = ["//python/bindings:__pkg__"],
    deps = [
        ":op_library",
        ":spec_parser",
        "//xla/ops/api",
        "//xla/runtime:block",
        "//xla/runtime:context",
        "//xla/runtime:dense_copy",
        "//xla/runtime:fp_state",
        "//xla/runtime:parallel",
        "//xla/runtime:routine",
        "//xla/runtime:symbols",
    ],
    alwayslink = True,
)

xla_cc_test(
    name = "op_routines_test",
    deps = [
        ":ops",
        "//xla/ops/api",
        "//xla/runtime:block",
        "//xla/runtime:parallel",
    ],
)

xla_cc_fuzzer(
    name = "spec_parser_fuzzer",
    deps = [":spec_parser"],
)
