"""Macros for numfuse's libraries and tests."""

load("//third_party/cuda:build_defs.bzl", "cuda_object", "if_cuda")
load(":copts.bzl", "COPTS", "OTHER_ISAS", "PER_ISA_COPTS", "PER_ISA_SOURCES", "X86_64_ISAS")

def xla_cc_library(name, copts = [], **kwargs):
    """A cc_library with the project's compiler options."""
    native.cc_library(name = name, copts = COPTS + copts, linkstatic = True, **kwargs)

def xla_cc_per_isa_library(name, src, **kwargs):
    """Compiles one source once for each instruction set of the target architecture.

    Args:
      name: The library that holds all the copies.
      src: The source, which PER_ISA_SOURCES must list so that setup.py does the same.
      **kwargs: Passed to each copy.
    """
    if native.package_name() + "/" + src not in PER_ISA_SOURCES:
        fail("Add {} to PER_ISA_SOURCES in xla/copts.bzl.".format(src))
    for isa, copts in (X86_64_ISAS | OTHER_ISAS).items():
        xla_cc_library(
            name = name + "_" + isa,
            srcs = [src],
            copts = ["-DXLA_ISA=" + isa] + copts + PER_ISA_COPTS,
            tags = ["manual"],  # So that `//...` leaves out those of other architectures.
            **kwargs
        )
    native.cc_library(
        name = name,
        deps = select({
            "@platforms//cpu:x86_64": [name + "_" + isa for isa in X86_64_ISAS],
            "//conditions:default": [name + "_" + isa for isa in OTHER_ISAS],
        }),
    )

def xla_cc_test(name, deps = [], **kwargs):
    """The GoogleTest program in `<name>.cc`. GoogleTest itself honours `shard_count`."""
    native.cc_test(
        name = name,
        srcs = [name + ".cc"],
        copts = COPTS,
        deps = deps + ["@googletest"],
        **kwargs
    )

def xla_cc_fuzzer(name, deps):
    """The libFuzzer program in `<name>.cc`, with the dictionary `<name>.dict`; needs --config=fuzz.

    Args:
      name: Of the program. Other configurations compile its source, as `<name>_lib`.
      deps: The libraries under test.
    """
    xla_cc_library(name = name + "_lib", srcs = [name + ".cc"], deps = deps, alwayslink = True)
    native.cc_binary(
        name = name,
        args = ["-dict=$(rootpath {}.dict)".format(name)],
        data = [name + ".dict"],
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = [name + "_lib"],
    )

def xla_custom_op_library(name, srcs, gpu_srcs = [], copts = [], deps = [], **kwargs):
    """A shared library of custom ops, for numfuse.load_op_library.

    Args:
      name: Of the file, ending in `.so`.
      srcs: C++ sources that include xla/ops/api/op.h.
      gpu_srcs: Sources that nvcc compiles, only under --config=cuda, and the headers they share.
      copts: Added to the project's compiler options.
      deps: C++ libraries to link in.
      **kwargs: Passed to cc_binary.
    """
    if not name.endswith(".so"):
        fail("The name of an op library must end in .so, unlike {}.".format(name))
    headers = [src for src in gpu_srcs if src.endswith((".h", ".cuh"))]
    objects = {"{}_gpu_{}".format(name, k): src for k, src in enumerate(gpu_srcs) if src not in headers}
    for target, src in objects.items():
        cuda_object(target, src, headers + [Label("//xla/ops/api:headers"), Label("//xla/c:headers")])
    if objects:
        srcs, deps = srcs + if_cuda(list(objects)), deps + if_cuda(["@cuda//:cudart"])
    native.cc_binary(
        name = name,
        srcs = srcs,
        copts = COPTS + copts,
        linkshared = True,
        deps = deps + [Label("//xla/ops/api")],
        **kwargs
    )

def xla_py_library(name, **kwargs):
    """All Python sources in this folder and below, and the BUILD file for the import rule's test."""
    native.py_library(name = name, srcs = native.glob(["**/*.py"]), data = ["BUILD"], **kwargs)

def xla_py_test(name, deps = [], **kwargs):
    """The pytest file `<name>.py`. With `shard_count`, each shard runs its share of the cases."""
    native.py_test(
        name = name,
        srcs = [name + ".py", "//tests:main.py"],
        main = "//tests:main.py",
        args = ["$(rootpath {}.py)".format(name)],
        deps = deps + ["//tests:common"],
        **kwargs
    )
