load("//xla:xla.bzl", "xla_py_library")

xla_py_library(
    name = "xla_import",
    visibility = [
        "//python/numfuse:__pkg__",
        "//python/numfuse/cli:__pkg__",
        "//python/numfuse/jit:__pkg__",
    ],
    deps = [
        "//python/numfuse/hlo",
        "//python/numfuse/ops",
    ],
)
