"""Builds, tests and times numfuse on a machine that has a GPU, but perhaps no network or Bazel.

python tools/run_on_gpu.py prepare    beforehand, with a network: puts Eigen in build/gpu
python tools/run_on_gpu.py            there, with build/gpu: build, test, sanitize and benchmark
python tools/run_on_gpu.py build test --out DIR

It needs the CUDA toolkit, a C++ compiler, NumPy, llvmlite, pybind11, setuptools, absl-py,
ml_dtypes, tqdm, pytest and Hypothesis; and for the benchmark, CuPy and JAX.
"""

import argparse
import os
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CARRIED = ROOT / "build/gpu"
FIND = runpy.run_path(str(ROOT / "third_party/cuda/find.py"))
COPTS = [*runpy.run_path(str(ROOT / "xla/copts.bzl"))["COPTS"], "-O2", "-fPIC", "-shared", "-I."]
PYTEST = [sys.executable, "-m", "pytest", "-q", "-rs", "-pno:cacheprovider"]
# For each tool of compute-sanitizer, the tests that it watches.
SANITIZED = {
    "memcheck": ["kernels", "programs", "libraries"],
    "racecheck": ["kernels"],
    "synccheck": ["kernels"],
}


def run(*command: str | Path) -> bool:
    print("+", *command, flush=True)
    return not subprocess.run(command, cwd=ROOT).returncode


def toolkit() -> Path:
    root = FIND["installed"]()
    return root or sys.exit("No CUDA toolkit of version 12 or later was found. Set CUDA_HOME.")


def prepare(out: Path) -> bool:
    """Only the package's headers are used, so it suits any Python."""
    pins = (ROOT / "tools/requirements.txt").read_text().split()
    eigen = next(pin for pin in pins if pin.startswith("eigency=="))
    shutil.rmtree(CARRIED, ignore_errors=True)
    return run(
        sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", CARRIED, eigen
    )


def build(out: Path) -> bool:
    """In place: the extension, the CUDA runtime beside it, and the example of a GPU op."""
    if tuple(map(int, metadata.version("llvmlite").split(".")[:2])) < (0, 50):
        print(f"numfuse is tested with llvmlite 0.50. If this one fails, put that in {CARRIED}.")
    cuda, example = toolkit(), "examples/adding_an_op/cuda_op_kernel"
    sources = sorted(set(ROOT.glob("xla/cuda/*.cc")) - set(ROOT.glob("xla/cuda/*_check.cc")))
    runtime = ["g++", *COPTS, f"-isystem{cuda}/include", *sources, "-ldl", "-pthread"]
    op = [cuda / "bin/nvcc", "-x", "cu", "-std=c++17", "-shared", "-Xcompiler", "-fPIC", "-I."]
    op += [f"-L{FIND['libraries'](cuda)}", f"{example}.cc", f"{example}.cu.cc"]
    commands = [
        [sys.executable, "setup.py", "-q", "build_ext", "--inplace"],
        [*runtime, "-o", "python/numfuse/libxla_cuda.so"],
        [*op, "-o", f"{example}.so"],
    ]
    with ThreadPoolExecutor() as pool:
        return all(list(pool.map(lambda command: run(*command), commands)))


def test(out: Path) -> bool:
    example = "examples/adding_an_op/cuda_op_test.py"
    return run(*PYTEST, f"--junitxml={out}/tests.xml", "tests/cuda", example)


def sanitize(out: Path) -> bool:
    name = "compute-sanitizer"
    sanitizer = shutil.which(name, path=toolkit() / "bin") or shutil.which(name)
    if not sanitizer:
        print(f"{name} is not installed.")
        return False
    outcomes = []
    for tool, files in SANITIZED.items():
        options = f"--tool={tool}", "--error-exitcode=1", f"--log-file={out}/{tool}.log"
        tests = (f"tests/cuda/{file}_test.py" for file in files)
        command = sanitizer, *options, "--target-processes=application-only", *PYTEST, *tests
        outcomes.append(run(*command))
    return all(outcomes)


def benchmark(out: Path) -> bool:
    return run(sys.executable, "-m", "benchmarks.gpu", f"--json={out}/benchmark.json")


def main() -> int:
    steps = {step.__name__: step for step in (prepare, build, test, sanitize, benchmark)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("steps", nargs="*", metavar="STEP", help=", ".join(steps))
    parser.add_argument("--out", type=Path, default=ROOT / "build/gpu-results", help="for logs")
    options = parser.parse_args()
    if unknown := set(options.steps) - steps.keys():
        parser.error(f"there is no step named {', '.join(sorted(unknown))}")
    options.out.mkdir(parents=True, exist_ok=True)
    sys.path.insert(0, str(CARRIED))
    folders = [ROOT / "python", ROOT, CARRIED, os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, folders)))
    os.environ |= {"NUMFUSE_TEST_GPU": "1", "PYTHONUNBUFFERED": "1"}
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # Whatever else that machine has.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    outcomes = {}
    for name in options.steps or list(steps)[1:]:
        outcomes[name] = steps[name](options.out.resolve())
        if name == "build" and not outcomes[name]:
            break
    print(*(f"{name}: {'ok' if ok else 'FAILED'}" for name, ok in outcomes.items()), sep="\n")
    return int(not all(outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
