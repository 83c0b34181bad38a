"""Work in a thread that outlives the main one, when Python's executors take no more."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from quantal import agents, inverse
from quantal.agents.jit import spread

JOB = """
import threading
import numpy as np
from quantal import agents, envs, inverse

def work():
    threading.main_thread().join()
    np.save("batch.npy", agents.solve_matrix(np.load("payoffs.npy"), 3.0).value)
    game = envs.make_game("rps", weights=[1.0, 2.0, 3.0])
    plays = agents.rollout(game, agents.solve(game, 2.0), 20_000, seed=0)
    envs.save(game, "game.npz")
    envs.save(plays, "plays.csv")
    inverse.fit_eta(envs.read_game("game.npz"), envs.read_rollouts("plays.csv", game=game)).save("fit.npz")

threading.Thread(target=work).start()
"""


def test_a_thread_solves_fits_and_saves_after_the_main_one_has_ended(tmp_path):
    payoffs = np.random.default_rng(0).normal(size=(1000, 5, 5))
    np.save(tmp_path / "payoffs.npy", payoffs)
    environment = os.environ | {"NUMBA_NUM_THREADS": "2"}
    done = subprocess.run(
        [sys.executable, "-c", JOB], cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "batch.npy"), agents.solve_matrix(payoffs, 3.0).value)
    assert inverse.read_fit(tmp_path / "fit.npz").eta == pytest.approx(2.0, abs=0.3)


def test_shared_work_may_nest_and_reuses_its_threads():
    def inner(low, high):
        return spread(lambda i, _: (low, i), 3, 3)

    assert spread(inner, 2, 2) == [[(low, i) for i in range(3)] for low in range(2)]
    before = threading.active_count()
    for _ in range(50):
        spread(lambda i, _: i, 3, 3)
    assert threading.active_count() <= before


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_in_shared_work_is_raised_once_all_of_it_has_stopped(failing):
    failed, finished = threading.Event(), []

    def task(low, high):
        if low == failing:
            failed.set()
            raise KeyError(low)
        failed.wait()
        finished.append(low)

    with pytest.raises(KeyError):
        spread(task, 3, 3)
    assert len(finished) == 2
