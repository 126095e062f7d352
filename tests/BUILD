load("//xla:xla.bzl", "xla_py_test")

# Each tests/<area>/<topic>_test.py is the target //tests:<area>/<topic>_test, and //tests:<area>
# runs an area. A new file or area needs no edit here.
TESTS = [path.removesuffix(".py") for path in glob(["*/**/*_test.py"])]

# Shards for files that take long. Each shard pays for starting Python and importing NumPy.
SHARD_COUNTS = {}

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
]

[
    test_suite(
        name = area,
        tests = [test for test in TESTS if test.startswith(area + "/")],
    )
    for area in {test.split("/")[0]: None for test in TESTS}
]
