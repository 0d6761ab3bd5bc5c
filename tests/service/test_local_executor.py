import os
import subprocess
import sys
from asyncio.subprocess import PIPE
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from service_tools import is_alive, running, until

from deadpan import DeadpanError, cores
from deadpan.executors import executor

SCRIPT = """
import os, time
from deadpan import cores
from deadpan.executors import executor

offset = 10
with executor() as pool:
    threads = pool.submit(lambda: os.environ["OPENBLAS_NUM_THREADS"]).result()
    print(*pool.map(lambda x: x + offset, [1, 2]), threads, pool.submit(cores.threads).result(), flush=True)
    pool.submit(time.sleep, 60).result()
"""


async def test_a_script_needs_no_guard_and_leaves_no_orphan_when_killed(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    async with running(sys.executable, tmp_path / "script.py", stdout=PIPE, stderr=PIPE) as script:
        assert await script.stdout.readline() == b"11 12 1 1\n"
        family = psutil.Process(script.pid).children(recursive=True)
    await until(lambda: not any(map(is_alive, family)))
    assert family


def test_a_dead_worker_is_one_line():
    with pytest.raises(DeadpanError, match="a worker process died"), executor() as pool:
        pool.submit(os._exit, 1).result()


def test_a_scheduler_without_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(DeadpanError, match="`dask` extra"), executor("tcp://127.0.0.1:1"):
        pass


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity")
def test_the_budget_of_cores_follows_the_affinity():
    script = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from deadpan import cores
print(cores.available(), cores.threads())
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"1", b"1"]


def test_work_done_ahead_keeps_its_order_and_leaves_blas_as_it_was():
    def blas_threads():
        return [lib["num_threads"] for lib in cores._libraries().info() if lib["user_api"] == "blas"]

    before = blas_threads()
    results = list(cores.map_ahead(lambda n: (n, blas_threads()), range(50)))
    assert results == [(n, [1] * len(before)) for n in range(50)] and blas_threads() == before


def test_blas_gets_its_threads_back_when_another_thread_is_the_last_to_leave():
    before = cores._libraries().info()
    with ThreadPoolExecutor(1) as other:
        with cores.one_blas_thread:
            other.submit(cores.one_blas_thread.__enter__).result()
        other.submit(cores.one_blas_thread.__exit__).result()
    assert cores._libraries().info() == before
