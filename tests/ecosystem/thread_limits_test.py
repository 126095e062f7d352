import pytest

from tests.support.processes import output_of


@pytest.mark.parametrize("order", ["numfuse, threadpoolctl", "threadpoolctl, numfuse"])
def test_threadpoolctl_sees_and_limits_the_pool(order):
    pytest.importorskip("threadpoolctl")
    script = f"""if True:
        import {order}
        numfuse.set_num_threads(3)
        with threadpoolctl.threadpool_limits(1):
            print(numfuse.get_num_threads())
        with numfuse.flags.override(xla_cpu_multi_thread_eigen=False):
            threadpoolctl.threadpool_limits(2).restore_original_limits()
        (info,) = threadpoolctl.ThreadpoolController().select(user_api="numfuse").info()
        print(info["num_threads"], info["version"].count("."))
        print(type(threadpoolctl.__loader__).__name__)
    """
    assert output_of("-c", script).split() == ["1", "3", "2", "SourceFileLoader"]


def test_omp_num_threads_caps_the_count_as_it_was_on_import():
    script = (
        "import os, numfuse; os.putenv('OMP_NUM_THREADS', '1'); print(numfuse.get_num_threads())"
    )
    usable = output_of("-c", "import numfuse; print(numfuse.get_num_threads())", OMP_NUM_THREADS="")
    assert output_of("-c", script, OMP_NUM_THREADS="1,4") == "1"
    assert output_of("-c", script, OMP_NUM_THREADS="9999") == usable
