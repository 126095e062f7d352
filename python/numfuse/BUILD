load("//third_party/cuda:build_defs.bzl", "if_cuda")

# Imports run one way, and each folder's visibility lists who may import it:
#
#   cli -> jit
#   jit -> frontend -> ops -> hlo
#   jit -> xla_import -> ops
#   jit -> passes -> hlo
#   frontend -> autodiff -> ops, passes
#   jit -> backends -> loops -> hlo

py_library(
    name = "numfuse",
    srcs = glob(
        ["*.py"],
        exclude = [
            "flags.py",
            "originals.py",
        ],
    ),
    data = [
        "_native.pyi",
        "py.typed",
        ":headers",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":base",
        "//python/numfuse/cli",
        "//python/numfuse/jit",
        "//python/numfuse/ops",
        "//python/numfuse/xla_import",
    ],
)

# numfuse.flags, numfuse.originals and numfuse._native, which any folder may import.
py_library(
    name = "base",
    srcs = [
        "flags.py",
        "originals.py",
    ],
    data = [":_native.so"] + if_cuda([":libxla_cuda.so"]),
    imports = [".."],
    visibility = [":__subpackages__"],
    deps = if_cuda(["@cuda//:libdevice"]),
)

# What numfuse.sysconfig points to. setup.py lists the same files.
filegroup(
    name = "headers",
    srcs = [
        "//xla/c:headers",
        "//xla/ops/api:headers",
    ],
)

cc_binary(
    name = "_native.so",
    linkshared = True,
    deps = ["//python/bindings"],
)

cc_binary(
    name = "libxla_cuda.so",
    linkshared = True,
    deps = ["//xla/cuda:c_api"],
)
