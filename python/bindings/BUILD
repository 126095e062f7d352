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
        "//xla/runtime",
        "@numpy",
        "@pybind11",
        "@python",
    ],
    alwayslink = True,  # Only the interpreter refers to PyInit__native.
)
