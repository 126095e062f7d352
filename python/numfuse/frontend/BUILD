load("//xla:xla.bzl", "xla_py_library")

xla_py_library(
    name = "frontend",
    visibility = ["//python/numfuse/jit:__pkg__"],
    deps = [
        "//python/numfuse:base",
        "//python/numfuse/autodiff",
        "//python/numfuse/hlo",
        "//python/numfuse/ops",
    ],
)
