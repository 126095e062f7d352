workspace(name = "numfuse")

# Bazel's built-in toolchains load these three. Stand-ins of a few lines spare the downloads.
local_repository(
    name = "bazel_skylib",
    path = "third_party/bazel_skylib",
)

local_repository(
    name = "rules_cc",
    path = "third_party/rules_cc",
)

local_repository(
    name = "rules_python",
    path = "third_party/rules_python",
)

load("//third_party:repositories.bzl", "numfuse_repositories")

numfuse_repositories()

register_toolchains("@python//:toolchain")
