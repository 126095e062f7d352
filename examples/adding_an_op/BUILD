load("//xla:copts.bzl", "COPTS")
load("//xla:xla.bzl", "xla_custom_op_library")

xla_custom_op_library(
    name = "zero_out_op_kernel_1.so",
    srcs = ["zero_out_op_kernel_1.cc"],
)

py_library(
    name = "zero_out_op_1",
    srcs = ["zero_out_op_1.py"],
    data = [":zero_out_op_kernel_1.so"],
    deps = ["//python/numfuse"],
)

py_test(
    name = "zero_out_op_1_test",
    srcs = ["zero_out_op_1_test.py"],
    deps = [
        ":zero_out_op_1",
        "//python/numfuse",
    ],
)

xla_custom_op_library(
    name = "zero_out_op_kernel_2.so",
    srcs = ["zero_out_op_kernel_2.cc"],
)

py_library(
    name = "zero_out_op_2",
    srcs = ["zero_out_op_2.py"],
    data = [":zero_out_op_kernel_2.so"],
    deps = ["//python/numfuse"],
)

py_test(
    name = "zero_out_op_2_test",
    srcs = ["zero_out_op_2_test.py"],
    deps = [":zero_out_op_2"],
)

xla_custom_op_library(
    name = "zero_out_op_kernel_3.so",
    srcs = ["zero_out_op_kernel_3.cc"],
)

py_library(
    name = "zero_out_op_3",
    srcs = ["zero_out_op_3.py"],
    data = [":zero_out_op_kernel_3.so"],
    deps = ["//python/numfuse"],
)

py_test(
    name = "zero_out_op_3_test",
    srcs = ["zero_out_op_3_test.py"],
    deps = [
        ":zero_out_op_1",
        ":zero_out_op_2",
        ":zero_out_op_3",
    ],
)

xla_custom_op_library(
    name = "cuda_op_kernel.so",
    srcs = ["cuda_op_kernel.cc"],
    gpu_srcs = ["cuda_op_kernel.cu.cc"],
)

py_library(
    name = "cuda_op",
    srcs = ["cuda_op.py"],
    data = [":cuda_op_kernel.so"],
    deps = ["//python/numfuse"],
)

py_test(
    name = "cuda_op_test",
    srcs = ["cuda_op_test.py"],
    deps = [":cuda_op"],
)

xla_custom_op_library(
    name = "fact_op_kernel.so",
    srcs = ["fact_op_kernel.cc"],
)

py_library(
    name = "fact_op",
    srcs = ["fact_op.py"],
    data = [":fact_op_kernel.so"],
    deps = ["//python/numfuse"],
)

py_test(
    name = "fact_op_test",
    srcs = ["fact_op_test.py"],
    deps = [":fact_op"],
)

cc_binary(
    name = "attr_examples",
    srcs = ["attr_examples.cc"],
    copts = COPTS,
    deps = [
        "//xla/ops:op_library",
        "//xla/ops/api",
    ],
)

py_test(
    name = "attr_examples_test",
    srcs = ["attr_examples_test.py"],
    data = [":attr_examples"],
)
