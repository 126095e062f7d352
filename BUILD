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
