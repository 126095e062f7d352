load("//xla:xla.bzl", "xla_py_library")

xla_py_library(
    name = "ops",
    visibility = [
        "//python/numfuse:__pkg__",
        "//python/numfuse/autodiff:__pkg__",
        "//python/numfuse/frontend:__pkg__",
        "//python/numfuse/jit:__pkg__",
        "//python/numfuse/xla_import:__pkg__",
    ],
    deps = [
        "//python/numfuse:base",
        "//python/numfuse/hlo",
    ],
)
