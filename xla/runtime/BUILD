load("//third_party/mkl:build_defs.bzl", "if_mkl")
load("//xla:xla.bzl", "xla_cc_library", "xla_cc_per_isa_library", "xla_cc_test")

# Every routine that generated code may call, for the extension to link. A library that uses
# XLA_REGISTER_SYMBOL needs alwayslink, since nothing else refers to it.
xla_cc_library(
    name = "runtime",
    visibility = ["//python/bindings:__pkg__"],
    deps = [
        ":conv2d",
        ":matmul",
        ":profile",
        ":runtime_matmul_mkl",
        ":sorting",
        ":symbols",
    ],
)

xla_cc_library(
    name = "block",
    srcs = ["block.cc"],
    hdrs = ["block.h"],
    visibility = [
        "//python/bindings:__pkg__",
        "//xla/cuda:__pkg__",
        "//xla/ops:__pkg__",
    ],
)

xla_cc_library(
    name = "context",
    srcs = ["context.cc"],
    hdrs = [
        "allocating.h",
        "context.h",
    ],
    visibility = [
        "//python/bindings:__pkg__",
        "//xla/cuda:__pkg__",
        "//xla/ops:__pkg__",
    ],
    deps = [":block"],
)

xla_cc_library(
    name = "cpu_info",
    srcs = ["cpu_info.cc"],
    hdrs = ["cpu_info.h"],
    visibility = ["//python/bindings:__pkg__"],
    deps = ["//xla/flags"],
)

xla_cc_library(
    name = "fp_state",
    srcs = ["fp_state.cc"],
    hdrs = [
        "fp_scope.h",
        "fp_state.h",
    ],
    visibility = [
        "//python/bindings:__pkg__",
        "//xla/cuda:__pkg__",
        "//xla/ops:__pkg__",
    ],
)

xla_cc_library(
    name = "parallel",
    srcs = ["parallel.cc"],
    hdrs = ["parallel.h"],
    linkopts = ["-pthread"],
    visibility = [
        "//python/bindings:__pkg__",
        "//xla/ops:__pkg__",
    ],
    deps = [
        ":context",
        ":cpu_info",
        ":fp_state",
        "//xla/flags",
    ],
)

xla_cc_library(
    name = "pacing",
    srcs = ["pacing.cc"],
    hdrs = ["pacing.h"],
    deps = [
        ":context",
        ":parallel",
    ],
)

xla_cc_library(
    name = "routine",
    hdrs = ["routine.h"],
    visibility = [
        "//python/bindings:__pkg__",
        "//xla/cuda:__pkg__",
        "//xla/ops:__pkg__",
    ],
)

xla_cc_library(
    name = "symbols",
    srcs = ["symbols.cc"],
    hdrs = ["symbols.h"],
    visibility = [
        "//python/bindings:__pkg__",
        "//xla/ops:__pkg__",
    ],
    deps = [
        ":context",
        ":fp_state",
        ":pacing",
        ":parallel",
    ],
    alwayslink = True,
)

xla_cc_library(
    name = "dense_copy",
    srcs = ["dense_copy.cc"],
    hdrs = ["dense_copy.h"],
    visibility = ["//xla/ops:__pkg__"],
    deps = [":routine"],
)

xla_cc_library(
    name = "profile",
    srcs = ["profile.cc"],
    deps = [
        ":context",
        ":symbols",
    ],
    alwayslink = True,
)

xla_cc_library(
    name = "matmul_kernels",
    hdrs = [
        "matmul_kernels.h",
        "matrix.h",
    ],
)

xla_cc_library(
    name = "matmul_eigen",
    hdrs = ["matmul_eigen.h"],
    deps = ["@eigen"],
)

xla_cc_per_isa_library(
    name = "matmul_panel_kernels",
    src = "matmul_panel_kernels.cc",
    deps = [
        ":matmul_eigen",
        ":matmul_kernels",
    ],
)

xla_cc_per_isa_library(
    name = "matmul_eigen_kernels",
    src = "matmul_eigen_kernels.cc",
    deps = [
        ":matmul_eigen",
        ":matmul_kernels",
    ],
)

xla_cc_library(
    name = "matmul",
    srcs = [
        "matmul.cc",
        "matmul_batch.h",
        "matmul_tile.cc",
        "matmul_update.cc",
    ],
    hdrs = [
        "matmul.h",
        "matmul_tile.h",
    ],
    deps = [
        ":context",
        ":cpu_info",
        ":fp_state",
        ":matmul_eigen_kernels",
        ":matmul_kernels",
        ":matmul_panel_kernels",
        ":parallel",
        ":routine",
        ":symbols",
    ],
    alwayslink = True,
)

xla_cc_library(
    name = "conv2d",
    srcs = ["conv2d.cc"],
    hdrs = ["conv2d.h"],
    deps = [
        ":context",
        ":dense_copy",
        ":fp_state",
        ":matmul",
        ":matmul_kernels",
        ":parallel",
        ":routine",
        ":symbols",
    ],
    alwayslink = True,
)

xla_cc_library(
    name = "sorting",
    srcs = [
        "buckets.h",
        "sorting.cc",
    ],
    hdrs = ["sorting.h"],
    deps = [
        ":context",
        ":fp_state",
        ":parallel",
        ":routine",
        ":symbols",
    ],
    alwayslink = True,
)

# Empty without --config=mkl.
xla_cc_library(
    name = "runtime_matmul_mkl",
    srcs = if_mkl(["mkl_matmul.cc"]),
    hdrs = ["mkl_matmul.h"],
    deps = [
        ":cpu_info",
        ":fp_state",
        ":matmul",
        ":matmul_kernels",
        ":parallel",
        ":routine",
        ":symbols",
    ] + if_mkl(["@mkl"]),
    alwayslink = True,
)

# What each test includes beside its own library.
TEST_DEPS = {
    "context": [":block"],
    "conv2d": [":parallel"],
    "pacing": [":parallel"],
    "parallel": [
        ":block",
        ":fp_state",
        "//xla/flags",
    ],
    "sorting": [":parallel"],
}

[
    xla_cc_test(
        name = library + "_test",
        deps = [":" + library] + TEST_DEPS.get(library, []),
    )
    for library in [path.removesuffix("_test.cc") for path in glob(["*_test.cc"])]
    if library != "matmul"
]

xla_cc_test(
    name = "matmul_test",
    local_defines = if_mkl(["XLA_HAS_MKL"]),
    shard_count = 10,
    deps = [
        ":matmul",
        ":parallel",
        ":runtime_matmul_mkl",
        "//xla/flags",
    ],
)
