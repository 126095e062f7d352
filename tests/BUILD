load("//third_party/cuda:build_defs.bzl", "if_cuda", "needs_cuda", "needs_gpu")
load("//xla:copts.bzl", "COPTS")
load("//xla:xla.bzl", "xla_py_test")

# Each tests/<area>/<topic>_test.py is the target //tests:<area>/<topic>_test, and //tests:<area>
# runs an area. A new file or area needs no edit here.
TESTS = [path.removesuffix(".py") for path in glob(["*/**/*_test.py"])]

# Those that only --config=cuda runs.
CUDA_TESTS = [test for test in TESTS if test.startswith("cuda/") and test != "cuda/any_build_test"]

# Shards for files that take long. Each shard pays for starting Python and importing NumPy.
SHARD_COUNTS = {
    "autodiff/rules_test": 2,
    "fuzz/random_programs_test": 4,
}

# Everything here that is not a test: helpers, conftest.py and data.
py_library(
    name = "common",
    testonly = True,
    srcs = glob(
        ["**/*.py"],
        exclude = ["**/*_test.py"],
    ),
    data = glob(
        ["*/**"],
        exclude = [
            "**/*.py",
            "**/__pycache__/**",
        ],
    ) + [
        "//:docs",
        "//:pyproject.toml",
        "//third_party/cuda:find",
    ],
    deps = [
        "//benchmarks:library",
        "//examples:library",
        "//python/numfuse",
        "//tools:library",
    ],
)

[
    xla_py_test(
        name = test,
        timeout = "long",
        shard_count = SHARD_COUNTS.get(test),
    )
    for test in TESTS
    if test not in CUDA_TESTS
]

# The emulator, which stands in for NVIDIA's driver.
cc_binary(
    name = "libcuda.so.1",
    testonly = True,
    srcs = glob(["cuda/emulator/*"]),
    copts = COPTS + ["-fvisibility=default"],
    linkopts = ["-Wl,-soname,libcuda.so.1"],
    linkshared = True,
    deps = ["//xla/cuda:library_api"],
)

[
    xla_py_test(
        name = test,
        timeout = "long",
        data = [
            ":libcuda.so.1",
            "//xla/cuda:library_api_check.cc",
        ] + if_cuda(["@cuda//:ptxas"]),
        tags = ["gpu"] if test == "cuda/hardware_test" else [],
        target_compatible_with = needs_gpu() if test == "cuda/hardware_test" else needs_cuda(),
    )
    for test in CUDA_TESTS
]

[
    test_suite(
        name = area,
        tests = [test for test in TESTS if test.startswith(area + "/")],
    )
    for area in {test.split("/")[0]: None for test in TESTS}
]
