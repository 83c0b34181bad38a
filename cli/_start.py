"""The entry point. It imports almost nothing, so that Ctrl-C is handled from the start."""

import _thread
import gc
import io
import sys

from ._interrupts import INTERRUPTED, interrupted


def main() -> None:
    """Run the command line in `sys.argv`, and exit with its status."""
    try:
        sys.unraisablehook = _interrupt_again
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        # Imports make many objects and no garbage. Looking for some would slow every short run.
        gc.set_threshold(200_000)
        from ._main import run

        status = run(sys.argv[1:])
    except BaseException as error:
        if not interrupted(error):
            raise
        status = INTERRUPTED
    gc.freeze()
    sys.exit(status)


def _interrupt_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that arrives inside a C callback, and the compiler makes many of those."""
    if lost.exc_type is KeyboardInterrupt:
        import threading

        timer = threading.Timer(0.02, _thread.interrupt_main)
        timer.daemon = True
        timer.start()
    else:
        sys.__unraisablehook__(lost)
