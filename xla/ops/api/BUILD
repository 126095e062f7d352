load("//xla:xla.bzl", "xla_cc_library")

filegroup(
    name = "headers",
    srcs = glob(["*.h"]),
    visibility = ["//visibility:public"],
)

xla_cc_library(
    name = "api",
    hdrs = [":headers"],
    visibility = ["//visibility:public"],
    deps = ["//xla/c:code"],
)
