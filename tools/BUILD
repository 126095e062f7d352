load("//xla:xla.bzl", "xla_py_library")

xla_py_library(
    name = "library",
    visibility = ["//tests:__pkg__"],
)
