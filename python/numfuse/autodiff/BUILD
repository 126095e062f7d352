load("//xla:xla.bzl", "xla_py_library")

xla_py_library(
    name = "autodiff",
    visibility = ["//python/numfuse/frontend:__pkg__"],
    deps = [
        "//python/numfuse:base",
        "//python/numfuse/hlo",
        "//python/numfuse/ops",
        "//python/numfuse/passes",
    ],
)
