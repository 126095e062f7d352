load("//xla:xla.bzl", "xla_cc_library")

filegroup(
    name = "headers",
    srcs = glob(["*.h"]),
    visibility = ["//visibility:public"],
)

xla_cc_library(
    name = "code",
    hdrs = ["code.h"],
    visibility = ["//xla:__subpackages__"],
)

xla_cc_library(
    name = "c_api",
    srcs = ["c_api.cc"],
    hdrs = ["c_api.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":code",
        "//xla/flags",
    ],
    alwayslink = True,  # The extension exports it without using it.
)

cc_test(
    name = "c_api_test",
    srcs = ["c_api_test.c"],
    copts = [
        "-std=c99",
        "-Wall",
        "-pedantic-errors",
    ],
    deps = [":c_api"],
)
