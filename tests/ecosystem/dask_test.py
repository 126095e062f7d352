"""A real cluster of worker processes, on the loopback interface."""

import os
import signal

import numpy as np
import pytest

import numfuse as nf

distributed = pytest.importorskip("distributed")
terrain = pytest.importorskip("examples.terrain_on_dask")

HEIGHT = np.random.default_rng(0).random((100, 100))
SNOW = terrain.snow_cover.__wrapped__(terrain.erode.__wrapped__(HEIGHT))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder, environment = tmp_path_factory.mktemp("dask"), os.environ.copy()
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(folder)}
    os.environ["NUMFUSE_CACHE_DIR"] = str(folder / "cache")
    try:
        with (
            distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
            distributed.Client(cluster, timeout=300) as client,
        ):
            yield client
    finally:  # Dask sets variables too.
        os.environ.clear()
        os.environ.update(environment)


def test_tiles_compile_on_the_workers_and_give_numpys_result(client):
    np.testing.assert_array_equal(terrain.forecast(HEIGHT, 50).compute(), SNOW)
    counts = client.run(lambda: (terrain.erode.stats(), terrain.snow_cover.stats())).values()
    assert [sum(s.compiled_calls for s in each) for each in zip(*counts, strict=True)] == [4, 4]


def test_workers_use_one_thread_each_and_share_the_disk_cache(client):
    def work():
        f = nf.jit(lambda x: np.sin(x).sum(), strict=True)
        f(np.ones(7))
        return f.stats().compiles, f.stats().disk_hits, nf.get_num_threads()

    found = [client.run(work, workers=[worker])[worker] for worker in client.nthreads()]
    assert found == [(1, 0, 1), (0, 1, 1)]


def test_a_worker_that_is_killed_while_it_compiles_loses_nothing(client, tmp_path):
    f, mark = nf.jit(lambda x: np.sqrt(x) + 1, strict=True), tmp_path / "killed"

    def die_once(module):
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)

    def task(block):
        with nf.register_pass(lambda module: None if mark.exists() else die_once(module)):
            return f(block)

    before = set(client.run(os.getpid).values())
    lazy = terrain.forecast(HEIGHT, 50).map_blocks(task, meta=np.empty((0, 0)))
    np.testing.assert_array_equal(lazy.compute(), np.sqrt(SNOW) + 1)
    client.wait_for_workers(2, timeout=300)
    assert before != set(client.run(os.getpid).values())
