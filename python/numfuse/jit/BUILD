load("//xla:xla.bzl", "xla_py_library")

xla_py_library(
    name = "jit",
    visibility = [
        "//python/numfuse:__pkg__",
        "//python/numfuse/cli:__pkg__",
    ],
    deps = [
        "//python/numfuse:base",
        "//python/numfuse/backends",
        "//python/numfuse/frontend",
        "//python/numfuse/hlo",
        "//python/numfuse/loops",
        "//python/numfuse/ops",
        "//python/numfuse/passes",
        "//python/numfuse/xla_import",
    ],
)
