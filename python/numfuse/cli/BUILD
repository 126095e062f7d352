load("//xla:xla.bzl", "xla_py_library")

xla_py_library(
    name = "cli",
    visibility = ["//python/numfuse:__pkg__"],
    deps = [
        "//python/numfuse:base",
        "//python/numfuse/jit",
        "//python/numfuse/xla_import",
    ],
)
