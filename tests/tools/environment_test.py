"""The first run of tools/bazel, with a stand-in for the installers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tools.environment import install_once


def shell(script, *arguments):
    return ["sh", "-c", script, "sh", *arguments]


def test_concurrent_first_runs_install_once(tmp_path):
    prefix, log = tmp_path / "prefix", tmp_path / "log"
    installer = shell('echo run >> "$2"; mkdir "$1"; sleep 0.1; touch "$1/tool"', prefix, log)

    def first_run(_):
        install_once(prefix, installer)
        return (prefix / "tool").exists()

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(first_run, range(3)))
    assert log.read_text() == "run\n"


def test_an_interrupted_install_starts_again(tmp_path):
    prefix = tmp_path / "prefix"
    with pytest.raises(SystemExit, match="run this again"):
        install_once(prefix, shell('mkdir "$1"; touch "$1/half"; kill -9 $$', prefix))
    assert (prefix / "half").exists()
    install_once(prefix, shell('mkdir "$1"; touch "$1/tool"', prefix))
    assert (prefix / "tool").exists()
    assert not (prefix / "half").exists()
