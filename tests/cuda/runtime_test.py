"""Copies, graphs, errors and caching."""

import ctypes.util
import gc
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import numfuse as nf
from tests.cuda import machine
from tests.cuda.checking import assert_same, noise, on_gpu, whole
from tests.support.processes import output_of, write_script

pytestmark = pytest.mark.usefixtures("cuda")


def relax(u, forcing):
    history = np.empty(len(forcing))
    for t in range(len(forcing)):
        u[1:-1] = 0.5 * (u[:-2] + u[2:]) + forcing[t]
        history[t] = u.max()
    return history


def test_a_time_loop_leaves_its_data_on_the_gpu_and_replays_a_graph(emulator):
    counts, u, forcing = machine.Counts(), noise(70), noise(200)
    assert_same(relax, u, forcing)
    assert counts["bytes to the GPU"] == counts["bytes to the host"] == u.nbytes + forcing.nbytes
    assert counts["cuGraphLaunch"] > 5 and counts["cuLaunchKernel"] < counts["kernels"] / 3


def test_graphs_follow_their_arguments():
    jitted = on_gpu(relax)
    for size, steps in [(70, 90), (50, 95), (600, 80), (40, 100)]:
        got, want = (f(noise(size), noise(steps)) for f in (jitted, relax))
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    "name", ["cuGraphInstantiateWithFlags", "cuGraphExecKernelNodeSetParams_v2"]
)
def test_launches_go_one_by_one_if_a_graph_fails(emulator, name):
    emulator.emulator_fail_once(name.encode())
    assert_same(relax, noise(70), noise(200))


def test_memory_is_reused_and_kernels_are_unloaded(emulator):
    jitted, x = on_gpu(lambda x: (x - x.mean()) ** 2), noise(5000)
    jitted(x)
    gc.collect()
    counts = machine.Counts()
    jitted(x)
    assert counts["cuMemAlloc_v2"] == 0
    del jitted
    gc.collect()
    assert counts["cuModuleUnload"] == 1


def test_views_overlaps_and_layouts():
    def function(a, b, c, d):
        a += b
        c[...] = c * 2 + d
        return a[::2], b, c.T, (a + 1)[3:], d + d

    memory, f = whole(300), np.asfortranarray(whole(20, 30))
    assert_same(
        function, memory[5:205], memory[:200], f[::-2, 3:], np.broadcast_to(f[0, 3:], (10, 27))
    )


def test_overlapping_arguments_of_two_dtypes_stay_aligned():
    def function(raw, numbers):
        raw[:100] += 1
        return numbers + 1

    numbers = whole(99, dtype=np.int64)
    assert_same(function, numbers.view(np.uint8)[3:], numbers[1:])


def test_the_gaps_in_an_argument_are_not_written():
    def function(column):
        column += 1

    both = np.zeros((5000, 2))
    jitted = on_gpu(function)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda k: [jitted(both[:, k]) for _ in range(10)], (0, 1)))
    assert (both == 10).all()


def test_an_index_out_of_range_raises_after_the_earlier_writes():
    def function(x, at):
        x += 1
        x[:50] = x[at + (x[:50] > 0)]
        x += 1

    error = assert_same(function, whole(99), np.arange(50) * 3, restarts=1)
    assert isinstance(error, IndexError)


def test_an_error_that_the_host_raises_follows_the_earlier_writes():
    def function(x):
        x += 1
        x += 10 // int(x.max() > 99)

    with nf.flags.override(xla_disable_hlo_passes=["advance_checks"]):  # It would restart the call.
        assert isinstance(assert_same(function, whole(99)), ZeroDivisionError)


def test_a_check_that_fails_in_a_kernel_restarts_in_python():
    def function(x, at, out):
        x += 1
        x[:] = np.sort(x)
        for i in range(len(at)):
            if at[i] > 0:
                out[i] = x[at[at[i] % 50]]

    at = np.arange(99)
    assert assert_same(function, whole(99), at, np.zeros(99), host_parts=1) is None
    at[30] = 500
    error = assert_same(function, whole(99), at, np.zeros(99), host_parts=1, restarts=1)
    assert isinstance(error, IndexError)


def test_running_out_of_memory_leaves_the_process_usable(emulator):
    jitted = on_gpu(lambda x, n: np.outer(x, np.arange(n)))
    with pytest.raises(MemoryError, match="the GPU could not allocate 2400000000 bytes"):
        jitted(np.ones(3000), 10**5)
    assert jitted(np.ones(30), 40)[7, 9] == 9


def test_a_full_gpu_gets_back_what_the_pool_kept(emulator):
    jitted = on_gpu(lambda x: x + 1)
    jitted(np.ones(1234))
    counts = machine.Counts()
    emulator.emulator_fail_once(b"cuMemAlloc_v2")
    assert jitted(np.ones(4321))[0] == 2 and counts["cuMemFree_v2"] >= 2


@pytest.mark.parametrize("name", ["cuLaunchKernel", "cuModuleLoadDataEx", "cuMemcpyHtoDAsync_v2"])
def test_a_failure_of_the_driver_is_raised(emulator, name):
    jitted, x = on_gpu(lambda x: x + 1), np.ones(99)
    emulator.emulator_fail_once(name.encode())
    with pytest.raises(MemoryError, match="the GPU could not .*CUDA_ERROR_OUT_OF_MEMORY"):
        jitted(x)
    assert jitted(x)[0] == 2


def test_only_arithmetic_on_the_host_warns(recwarn):
    jitted = on_gpu(lambda x, k: x / x + 1 / k)
    assert np.isnan(jitted(np.zeros(99), np.float64(2))).all() and not recwarn
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        jitted(np.ones(99), np.float64(0))
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        jitted(np.zeros(99), np.float64(2))


def test_ctrl_c_stops_a_loop_of_launches():
    def spin(x, steps):
        for _ in range(steps):
            x[:] = x[::-1] + 1

    jitted = on_gpu(spin)
    jitted(np.zeros(99), 3)
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        jitted(np.zeros(99), 2**50)
    timer.join()
    jitted(x := np.zeros(99), 3)
    assert (x == 3).all()


def test_threads_share_the_stream():
    jitted = on_gpu(relax)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda k: jitted(noise(70, seed=k), noise(90)), range(6)))
    np.testing.assert_array_equal(results, [relax(noise(70, seed=k), noise(90)) for k in range(6)])


def test_no_context_is_left_current():
    def call():
        on_gpu(relax)(noise(70), noise(3))
        context = ctypes.c_void_p(1)
        machine.driver().cuCtxGetCurrent(ctypes.byref(context))
        return context.value

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(call).result() is None


def test_clusters_run_on_the_gpu(emulator):
    def function(x):
        y = np.sqrt(x * x + 1) - x / 3
        text = f"{y[0]:.3f}".encode().hex()
        return (y * y + len(text)) / (y + 2)

    jitted, counts = nf.jit(function, device="cuda"), machine.Counts()
    np.testing.assert_array_equal(jitted(noise(999)), function(noise(999)))
    assert counts["kernels"] == 2
    assert [cluster.device for cluster in jitted.explain(noise(999)).clusters] == ["cuda"] * 2


def test_the_disk_cache_keeps_the_devices_apart(tmp_path):
    with nf.flags.override(tf_xla_persistent_cache_directory=str(tmp_path / "cache")):
        twins = [nf.jit(relax, device=device) for device in ("cpu", "cuda", "cuda")]
        for jitted in twins:
            np.testing.assert_array_equal(jitted(noise(70), noise(5)), relax(noise(70), noise(5)))
    assert [jitted.stats().disk_hits for jitted in twins] == [0, 0, 1]


def test_a_missing_libdevice_is_named(tmp_path):
    with nf.flags.override(xla_gpu_cuda_data_dir=str(tmp_path)):
        with pytest.raises(RuntimeError, match="libdevice.*xla_gpu_cuda_data_dir"):
            nf.jit(lambda x: np.sin(x), device="cuda")(np.ones(99))


_TRYING = """
    def attempt(f, *args):
        try:
            return nf.jit(f, device="cuda")(*args).sum()
        except RuntimeError as error:
            return error
    def double(x):
        return x + x
    x = np.ones((30, 30))
"""


def _output(tmp_path, body, **variables):
    return output_of(write_script(tmp_path / "script.py", _TRYING + body), **variables)


@pytest.mark.skipif(ctypes.util.find_library("cuda") or machine.IS_REAL, reason="has a driver")
def test_no_driver(tmp_path):
    output = _output(tmp_path, "    print(attempt(double, x), nf.jit(double)(x).sum())")
    assert "needs an NVIDIA driver" in output and output.endswith("1800.0")


def test_no_device(tmp_path):
    body = """
    from tests.cuda import machine
    machine.driver()
    print(attempt(double, x), nf.jit(double)(x).sum())
    """
    output = _output(tmp_path, body, CUDA_VISIBLE_DEVICES="")
    assert "found no NVIDIA GPU" in output and output.endswith("1800.0")


def test_a_forked_child_is_told_why_it_has_no_gpu(tmp_path):
    body = """
    import os
    from tests.cuda import machine
    machine.driver()
    print(attempt(double, x), flush=True)
    if not (child := os.fork()):
        print(attempt(double, x), flush=True)
        os._exit(0)
    os.waitpid(child, 0)
    print(attempt(double, x))
    """
    before, in_child, after = _output(tmp_path, body).splitlines()
    assert before == after == "1800.0" and "'spawn'" in in_child


def test_a_missing_library_is_named(emulator, tmp_path):
    if machine.in_toolkit("lib/libcublas.so.13") or ctypes.util.find_library("cublas"):
        pytest.skip("cuBLAS is installed")
    body = """
    from tests.cuda import machine
    machine.driver()
    print(attempt(lambda x: x @ x, x), attempt(double, x))
    """
    output = _output(tmp_path, body)
    assert "pip install nvidia-cublas" in output and output.endswith("1800.0")


def test_cublas_gets_the_cublaslt_beside_it(emulator, tmp_path):
    ours, other = tmp_path / "nvidia/cu13/lib", tmp_path / "system"
    for folder in (ours, other):
        folder.mkdir(parents=True)
        machine.link(folder, "libcublasLt.so.13")
    needs = "-Wl,--no-as-needed", ours / "libcublasLt.so.13", emulator._name
    machine.link(ours, "libcublas.so.13", *needs, "-Wl,--enable-new-dtags,-rpath,$ORIGIN")
    body = f"""
    import sys
    from tests.cuda import machine
    machine.driver()
    sys.path.insert(0, {str(tmp_path)!r})
    print(attempt(lambda x: x @ x, x))
    print(*{{line.split()[-1] for line in open("/proc/self/maps") if "/libcublasLt" in line}})
    """
    output = _output(tmp_path, body, LD_LIBRARY_PATH=str(other))
    assert output.split() == ["27000.0", str(ours.resolve() / "libcublasLt.so.13")]


def test_the_examples_in_the_manual(tmp_path):
    examples = re.findall(
        r"```python\n(.*?)```", (machine.ROOT / "docs/gpu.md").read_text(), re.DOTALL
    )
    script = tmp_path / "example.py"
    script.write_text("from tests.cuda import machine\nmachine.driver()\n" + "".join(examples))
    output = output_of("-W", "error", script)
    assert output.startswith("0.447") and "GPU kernel" in output and ".entry" in output
