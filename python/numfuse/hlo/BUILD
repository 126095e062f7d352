load("//xla:xla.bzl", "xla_py_library")

xla_py_library(
    name = "hlo",
    visibility = [
        "//python/numfuse/autodiff:__pkg__",
        "//python/numfuse/backends:__pkg__",
        "//python/numfuse/frontend:__pkg__",
        "//python/numfuse/jit:__pkg__",
        "//python/numfuse/loops:__pkg__",
        "//python/numfuse/ops:__pkg__",
        "//python/numfuse/passes:__pkg__",
        "//python/numfuse/xla_import:__pkg__",
    ],
    deps = ["//python/numfuse:base"],
)
