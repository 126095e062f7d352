load("//xla:xla.bzl", "xla_py_library")

xla_py_library(
    name = "library",
    visibility = ["//tests:__pkg__"],
    deps = ["//python/numfuse"],
)

[
    py_binary(
        name = program,
        srcs = [program + ".py"],
        deps = [":library"],
    )
    for program in [
        "calls",
        "clustered",
        "compare",
        "conv2d",
        "gradients",
        "hlo",
        "gpu",
        "matmul",
        "publish",
    ]
]
