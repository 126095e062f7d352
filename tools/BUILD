load("//xla:xla.bzl", "xla_py_library")

xla_py_library(
    name = "library",
    visibility = ["//tests:__pkg__"],
)

py_binary(
    name = "build_wheel",
    srcs = ["build_wheel.py"],
    visibility = ["//:__pkg__"],
)
