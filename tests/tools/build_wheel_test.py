import importlib.metadata
from pathlib import Path

from tests.support.processes import output_of
from tools import build_wheel

ROOT = Path(__file__).parents[2]


def test_pip_installs_the_wheel(tmp_path):
    sources = ["python/numfuse/flags.py", "xla/c/code.h", "python/numfuse/hlo/BUILD"]
    texts = [f"--project={ROOT}/pyproject.toml", f"--readme={ROOT}/README.md"]
    files = [f"{source}={ROOT / source}" for source in sources]
    build_wheel.main([str(tmp_path), *texts, "--variant", "mkl", "--files", *files])
    (wheel,) = tmp_path.glob("numfuse-*+mkl-cp3*.whl")
    target = tmp_path / "site"
    output_of(
        "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile", "-t", target, wheel
    )

    files = [path for path in (target / "numfuse").rglob("*") if path.is_file()]
    names = sorted(str(path.relative_to(target)) for path in files)
    assert names == ["numfuse/flags.py", "numfuse/include/xla/c/code.h"]
    (installed,) = importlib.metadata.distributions(path=[str(target)])
    assert {"numpy>=2", 'jax; extra == "peers"'} <= set(installed.requires)
    assert (target / "bin/numfuse").exists()
