load("//xla:xla.bzl", "xla_cc_library")

xla_cc_library(
    name = "bindings",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//python/numfuse:__pkg__"],
    deps = [
        "//xla/c:c_api",
        "//xla/flags",
        "//xla/ops",
        "//xla/ops:op_library",
        "//xla/ops:spec_parser",
        "//xla/runtime",
        "//xla/runtime:block",
        "//xla/runtime:context",
        "//xla/runtime:cpu_info",
        "//xla/runtime:fp_state",
        "//xla/runtime:parallel",
        "//xla/runtime:routine",
        "//xla/runtime:symbols",
        "@numpy",
        "@pybind11",
        "@python",
    ],
    alwayslink = True,  # Only the interpreter refers to PyInit__native.
)
