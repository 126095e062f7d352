load("//third_party/cuda:build_defs.bzl", "if_cuda", "needs_cuda")
load("//xla:xla.bzl", "xla_cc_library")

exports_files(
    ["library_api_check.cc"],
    visibility = ["//tests:__pkg__"],
)

# The stream executor: the driver's devices, streams, events, memory, modules and graphs.
xla_cc_library(
    name = "executor",
    srcs = [
        "device.cc",
        "driver.cc",
        "graph.cc",
        "memory_pool.cc",
        "module.cc",
        "shared_library.cc",
        "stream.cc",
    ],
    hdrs = [
        "device.h",
        "driver.h",
        "error.h",
        "graph.h",
        "memory_pool.h",
        "module.h",
        "shared_library.h",
        "stream.h",
    ],
    linkopts = [
        "-ldl",
        "-pthread",
    ],
    target_compatible_with = needs_cuda(),
    deps = if_cuda(["@cuda//:headers"]),
)

xla_cc_library(
    name = "library_api",
    hdrs = ["library_api.h"],
    target_compatible_with = needs_cuda(),
    visibility = ["//tests:__pkg__"],
    deps = if_cuda(["@cuda//:headers"]),
)

xla_cc_library(
    name = "routines",
    srcs = [
        "blas.cc",
        "dnn.cc",
        "fft.cc",
    ],
    hdrs = ["routines.h"],
    deps = [
        ":executor",
        ":library_api",
        "//xla/runtime:routine",
    ],
)

xla_cc_library(
    name = "call",
    srcs = [
        "call.cc",
        "mirrors.cc",
    ],
    hdrs = [
        "call.h",
        "mirrors.h",
    ],
    deps = [
        ":executor",
        "//xla/runtime:block",
        "//xla/runtime:routine",
    ],
)

xla_cc_library(
    name = "c_api",
    srcs = ["c_api.cc"],
    hdrs = ["c_api.h"],
    visibility = ["//python/numfuse:__pkg__"],
    deps = [
        ":call",
        ":executor",
        ":routines",
        "//xla/runtime:context",
        "//xla/runtime:fp_state",
    ],
    alwayslink = True,  # Only Python and generated code refer to its functions.
)
