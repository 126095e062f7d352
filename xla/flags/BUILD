load("//third_party/mkl:build_defs.bzl", "if_mkl")
load("//xla:xla.bzl", "xla_cc_fuzzer", "xla_cc_library", "xla_cc_test")

xla_cc_library(
    name = "flag_spec",
    srcs = ["flag_spec.cc"],
    hdrs = ["flag_spec.h"],
)

xla_cc_library(
    name = "parse_flags_from_env",
    srcs = ["parse_flags_from_env.cc"],
    hdrs = ["parse_flags_from_env.h"],
    deps = [":flag_spec"],
)

xla_cc_test(
    name = "parse_flags_from_env_test",
    deps = [":parse_flags_from_env"],
)

xla_cc_library(
    name = "flags",
    srcs = ["flags.cc"],
    hdrs = ["flags.h"],
    local_defines = if_mkl(["XLA_HAS_MKL"]),
    textual_hdrs = ["flags.inc"],
    visibility = [
        "//python/bindings:__pkg__",
        "//xla:__subpackages__",
    ],
    deps = [
        ":flag_spec",
        ":parse_flags_from_env",
    ],
)

xla_cc_test(
    name = "flags_test",
    deps = [":flags"],
)

xla_cc_fuzzer(
    name = "parse_flags_from_env_fuzzer",
    deps = [
        ":flags",
        ":parse_flags_from_env",
    ],
)
