"""The progress bar: when it is drawn, and that it never costs the user any output."""

import io
import sys
import threading
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import pytest

from quantal import agents, envs
from quantal.envs import progress

GAME = envs.matrix_game([[1, 0], [0, 2]])
ERASE = "\x1b[2K"


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def wait_for(self, text):
        for _ in range(2000):
            if text in self.getvalue():
                return
            time.sleep(0.01)
        raise AssertionError(f"{text!r} never came; the terminal ends {self.getvalue()[-200:]!r}")


@pytest.fixture(autouse=True)
def no_delay(monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")


@contextmanager
def terminal():
    with redirect_stderr(Terminal()) as screen:
        yield screen


def linger(*_):
    time.sleep(0.25)  # two frames


def test_nested_tasks_share_one_line_that_counts_and_is_erased():
    with terminal() as screen, progress.task("Fitting"):
        for item in progress.counted("Intervals [bold]", "abcd"):
            if item == "b":
                screen.wait_for("25%")
    assert "Fitting: Intervals [bold]" in screen.getvalue()
    assert screen.getvalue().endswith(ERASE)


def test_a_call_shorter_than_the_delay_draws_nothing(monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 1e6)
    with terminal() as screen:
        progress.announced("Waiting")(linger)()
    assert screen.getvalue() == ""


def test_an_error_erases_the_bar_and_restores_the_streams():
    def fail():
        for _ in progress.counted("Counting", [1, 2]):
            screen.wait_for("Counting")
            raise KeyboardInterrupt

    with terminal() as screen:
        with pytest.raises(KeyboardInterrupt):
            progress.announced("Failing")(fail)()
        assert sys.stderr is screen
    assert screen.getvalue().endswith(ERASE)


def test_what_a_callback_prints_still_reaches_a_file():
    def callback(learned):
        screen.wait_for("Training: regularised exploitability")
        print("saved")

    with terminal() as screen, redirect_stdout(io.StringIO()) as file:
        agents.train(GAME, steps=100, method="minimax_q", callback=callback)
    assert set(file.getvalue().split()) == {"saved"}
    assert "saved" not in screen.getvalue()


def test_it_can_be_turned_off(monkeypatch):
    with terminal() as screen:
        agents.train(GAME, steps=1, method="minimax_q", callback=linger, progress=False)
        monkeypatch.setenv("QUANTAL_PROGRESS", "0")
        progress.announced("Waiting")(linger)()
    assert screen.getvalue() == ""


def test_a_worker_thread_draws_nothing():
    with terminal() as screen:
        worker = threading.Thread(target=progress.announced("Waiting")(linger))
        worker.start()
        worker.join()
    assert screen.getvalue() == ""


def closed():
    with io.StringIO() as stream:
        return stream


@pytest.mark.parametrize("stream", [None, object(), closed()])
def test_any_standard_error_will_do(stream):
    with redirect_stderr(stream):
        assert progress.announced("Adding")(sum)([1, 2]) == 3
