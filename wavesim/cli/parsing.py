"""What every command shares: its parser, and a user's mistake as one line and an exit status."""

import argparse
import inspect
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import NoReturn

from wavesim import mpi, world
from wavesim.errors import WavesimError
from wavesim.mpi import launch

Command = Callable[[argparse.Namespace], int | None]
_MISTAKE = 2
_INTERRUPTED = 130
_TERMINATED = 143


class Parser(argparse.ArgumentParser):
    """A parser that reports a mistake in one line, without the usage above it."""

    def error(self, message: str) -> NoReturn:
        line = f"{self.prog}: {message}. See `{self.prog} --help`.\n"
        self.exit(_MISTAKE, None if world.current and world.current.rank else line)


def parser_for(command: Command, program: str | None) -> Parser:
    """A parser whose help is the docstring of the module of `command`."""
    return Parser(
        prog=program,
        description=inspect.getdoc(inspect.getmodule(command)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def exit_status(command: Command, options: argparse.Namespace, program: str) -> int:
    """Run `command`. A user's mistake becomes one line on standard error and the status 2."""
    try:
        with _orderly_termination(), _only_the_first_rank_prints():
            return command(options) or 0
    except (WavesimError, MemoryError, KeyboardInterrupt, _Terminated) as error:
        launch.fail(error, lambda first: _report(program, first), _ending(error)[1])
        return _ending(error)[1]


def _ending(error: BaseException) -> tuple[str, int]:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted.", _INTERRUPTED
    if isinstance(error, _Terminated):
        return "Terminated.", _TERMINATED
    if isinstance(error, MemoryError):
        return f"Out of memory ({error}). Try a smaller problem.", _MISTAKE
    return str(error), _MISTAKE


class _Terminated(BaseException):
    """SIGTERM, as an exception, so that files are closed and nothing is left half written."""


@contextmanager
def _only_the_first_rank_prints() -> Iterator[None]:
    with ExitStack() as stack:
        if mpi.rank():
            nowhere = stack.enter_context(open(os.devnull, "w"))
            stack.enter_context(redirect_stdout(nowhere))
            stack.enter_context(redirect_stderr(nowhere))
        yield


@contextmanager
def _orderly_termination() -> Iterator[None]:
    def terminate(*details: object) -> NoReturn:
        raise _Terminated

    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _report(program: str, error: BaseException) -> None:
    text = " ".join([_ending(error)[0], *getattr(error, "__notes__", [])])
    print(f"{program}:", *map(str.strip, text.splitlines()), file=sys.stderr)


def whole_number(minimum: int) -> Callable[[str], int]:
    """An argparse type for a whole number that is at least `minimum`."""

    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(
                f"expected a whole number of at least {minimum}, not {text!r}"
            )
        return int(text)

    return parse
