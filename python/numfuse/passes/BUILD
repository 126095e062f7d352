load("//xla:xla.bzl", "xla_py_library")

xla_py_library(
    name = "passes",
    visibility = [
        "//python/numfuse/autodiff:__pkg__",
        "//python/numfuse/jit:__pkg__",
    ],
    deps = [
        "//python/numfuse:base",
        "//python/numfuse/hlo",
    ],
)
