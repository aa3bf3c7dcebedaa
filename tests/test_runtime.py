import os
import pty
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import bayesuvius as bv
from workloads import in_a_child

# Each query takes seconds at the least, in little memory.
SLOW = """
import bayesuvius as bv, numpy as np
states = {name: range(1500) for name in "abcd"}
f, g = (bv.Factor({n: states[n] for n in pair}, np.ones((1500, 1500))) for pair in ("ab", "cd"))
def slow():
    f.multiply(g, sum_out=list("abcd"))
"""


@pytest.fixture(scope="module")
def threaded():
    """A network whose tables are large enough to be shared between threads."""
    return bv.examples.grid(4, 6, states=16, seed=0)


def test_results_do_not_depend_on_threads_or_on_earlier_queries(threaded):
    answers = []
    for threads in (1, 2, 5, 1):
        bv.configure(threads=threads)
        answers.append(threaded.marginals({"x3_5": 0}))
    assert all(answer == answers[0] for answer in answers)


@pytest.mark.parametrize("size", [3, 12])
def test_one_model_serves_eight_threads(size):
    queries = [{f"x{size - 1}_{n % size}": n % 2, "x1_1": n // 2 % 2} for n in range(64)]
    expected = list(map(bv.examples.grid(size, size, seed=0).marginals, queries))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(bv.examples.grid(size, size, seed=0).marginals, queries)) == expected


def test_the_pool_works_after_fork(threaded):
    bv.configure(threads=2)
    expected = threaded.marginals({"x3_5": 0})
    assert in_a_child(lambda: sys.exit(threaded.marginals({"x3_5": 0}) != expected))


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_long_call_that_another_thread_runs_beside(threads):
    bv.configure(threads=threads)
    scope = {}
    exec(SLOW, scope)
    # The timer can fire only if the call has released the GIL.
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        scope["slow"]()
    assert float(scope["f"].sum_out("a", "b")) == 1500**2


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(terminal):
    program = SLOW + "import signal\nsignal.signal(14, lambda *_: exit())\nsignal.alarm(3)\nslow()"
    reader, writer = pty.openpty() if terminal else os.pipe()
    environment = os.environ | {"TQDM_NCOLS": "60", "TQDM_NROWS": "20"}
    subprocess.run([sys.executable, "-c", program], stderr=writer, check=True, env=environment)
    os.write(writer, b".")
    assert (b"%|" in os.read(reader, 1 << 16)) == terminal
    os.close(reader)
    os.close(writer)


def test_configure_checks_its_options_and_changes_nothing_on_failure():
    before = bv.configure()
    assert 0 < before.memory_limit <= os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2
    for options in ({"threads": 0}, {"threads": "2"}, {"threads": 3, "memory_limit": -1}):
        with pytest.raises(bv.ModelError, match="must be a number"):
            bv.configure(**options)
    assert bv.configure() == before
    assert bv.configure(threads=3, memory_limit=1e9) == (3, 10**9)


def test_a_panic_arrives_as_an_error():
    with pytest.raises(bv.Error, match="a fault in bayesuvius"):
        bv._core.Graph(1, [(0, 7)], [], [])


def test_importing_loads_no_heavy_library():
    program = "import sys, bayesuvius; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pandas", "polars", "pyarrow", "networkx", "scipy", "tqdm"}.intersection(loaded)
