load("//xla:xla.bzl", "xla_py_library")

xla_py_library(
    name = "library",
    visibility = ["//tests:__pkg__"],
    deps = ["//python/numfuse"],
)

# Each example is a program: tools/bazel run //examples:quickstart
[
    py_binary(
        name = source.removesuffix(".py"),
        srcs = [source],
        deps = ["//python/numfuse"],
    )
    for source in glob(["*.py"])
]
