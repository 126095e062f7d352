load("//third_party/cuda:build_defs.bzl", "if_cuda")
load("//third_party/mkl:build_defs.bzl", "if_mkl")
load("//tools:wheel.bzl", "wheel")

exports_files(["pyproject.toml"])

# For the tests that run the examples in the manual.
filegroup(
    name = "docs",
    srcs = glob([
        "*.md",
        "docs/**/*.md",
    ]),
    visibility = ["//tests:__pkg__"],
)

wheel(
    name = "wheel",
    library = "//python/numfuse",
    license_files = ["LICENSE"] + if_mkl(["@mkl//:LICENSE.txt"]),
    project = "pyproject.toml",
    readme = "README.md",
    variant = if_mkl(["mkl"]) + if_cuda(["cuda"]),
)
