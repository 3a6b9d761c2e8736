"""Messages and progress. Both go to standard error, so that output can be piped."""

import _thread
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from tetrasim.wording import count

_FINALISER_SECONDS = 0.02  # after which one has surely ended
_REFRESH_SECONDS = 0.1
_LOG_SECONDS = 30


def say(message: str) -> None:
    print(message, file=sys.stderr)


def fail(message: str, status: int) -> NoReturn:
    say(f"error: {message}")
    sys.exit(status)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("error: " if record.levelno >= logging.ERROR else "") + record.getMessage())


def show_log() -> None:
    """Show what the library logs."""
    logging.getLogger("tetrasim").handlers = [_Handler()]


def keep_interrupts(unraisable: "sys.UnraisableHookArgs") -> None:
    """For `sys.unraisablehook`. Python would print a Ctrl-C that lands in a finaliser, and go on."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)
        return
    again = threading.Timer(_FINALISER_SECONDS, _thread.interrupt_main)
    again.daemon = True
    again.start()


def duration(seconds: float) -> str:
    """A time in the unit that suits it."""
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def report_account(listing: Any, named: bool = False) -> None:
    """How every job on a corpus ends."""
    account = listing.account()
    for line in (account.headline(), *account.omissions()):
        say(f"{listing}: {line}" if named else line)


def report_clipping(name: object, samples: int) -> None:
    if samples:
        say(f"{name}: {count(samples, 'sample')} clipped")


@contextmanager
def progress(what: str) -> Iterator[Callable[[int, int], None]]:
    """Give a function of (done, total) that moves a bar or, in a log, adds a line at times."""
    shown = time.monotonic()
    first: tuple[float, int] | None = None

    def due(interval: float) -> bool:
        nonlocal shown
        if time.monotonic() - shown < interval:
            return False
        shown = time.monotonic()
        return True

    def log(done: int, total: int) -> None:
        nonlocal first
        if done and not first:  # the time until then went into loading and compiling
            first = time.monotonic(), done
        if first and done > first[1] and due(_LOG_SECONDS):
            left = (shown - first[0]) * (total - done) / (done - first[1])
            say(f"{done:,} of {total:,} {what}, {duration(left)} left")

    if not sys.stderr.isatty():
        yield log
        return

    from rich import progress as rich
    from rich.console import Console

    columns = rich.BarColumn(), rich.MofNCompleteColumn(), what, rich.TimeRemainingColumn(), "left"
    # No refreshing thread, since workers are forked while the bar is up.
    bar = rich.Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True)
    task = bar.add_task(what)

    def move(done: int, total: int) -> None:
        bar.start()
        bar.update(task, completed=done, total=total, refresh=not done or due(_REFRESH_SECONDS))

    try:
        yield move
    finally:
        bar.stop()
