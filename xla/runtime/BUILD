load("//third_party/mkl:build_defs.bzl", "if_mkl")
load("//xla:xla.bzl", "xla_cc_library", "xla_cc_per_isa_library", "xla_cc_test")

package(default_visibility = [
    "//xla/cuda:__pkg__",
    "//xla/ops:__pkg__",
])

xla_cc_library(
    name = "runtime",
    visibility = ["//python/bindings:__pkg__"],
    deps = [
        ":block",
        ":context",
        ":conv2d",
        ":cpu_info",
        ":fp_state",
        ":matmul",
        ":pacing",
        ":parallel",
        ":profile",
        ":runtime_matmul_mkl",
        ":symbols",
    ],
)

xla_cc_library(
    name = "block",
    srcs = ["block.cc"],
    hdrs = ["block.h"],
)

xla_cc_library(
    name = "context",
    srcs = ["context.cc"],
    hdrs = ["context.h"],
    deps = [":block"],
)

xla_cc_library(
    name = "cpu_info",
    srcs = ["cpu_info.cc"],
    hdrs = ["cpu_info.h"],
    deps = ["//xla/flags"],
)

xla_cc_library(
    name = "fp_state",
    srcs = ["fp_state.cc"],
    hdrs = [
        "fp_scope.h",
        "fp_state.h",
    ],
)

xla_cc_library(
    name = "parallel",
    srcs = ["parallel.cc"],
    hdrs = ["parallel.h"],
    linkopts = ["-pthread"],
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

# A library that uses XLA_REGISTER_SYMBOL needs alwayslink: only generated code refers to it.
xla_cc_library(
    name = "routine",
    hdrs = ["routine.h"],
)

xla_cc_library(
    name = "symbols",
    srcs = ["symbols.cc"],
    hdrs = ["symbols.h"],
    deps = [
        ":context",
        ":fp_state",
        ":pacing",
        ":parallel",
        ":routine",
    ],
    alwayslink = True,
)

xla_cc_library(
    name = "dense_copy",
    srcs = ["dense_copy.cc"],
    hdrs = ["dense_copy.h"],
    deps = [":symbols"],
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
        ":symbols",
    ] + if_mkl(["@mkl"]),
    alwayslink = True,
)

SHARD_COUNTS = {"matmul_test.cc": 10}

[
    xla_cc_test(
        name = source.removesuffix(".cc"),
        local_defines = if_mkl(["XLA_HAS_MKL"]),
        shard_count = SHARD_COUNTS.get(source),
        deps = [":runtime"],
    )
    for source in glob(["*_test.cc"])
]
