"""The `cutline` command, and what its exit status means."""

import atexit
import gc
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

import cutline
from cutline import progress
from cutline.atomic import transaction
from cutline.cli.flags import with_flags
from cutline.cli.printing import ARGUMENTS, BAD_INPUT, CRASHED, NOT_MET, PIPE_CLOSED, offer, say


class _Command(TyperCommand):
    """Refuses a repeated option, of which all but the last would be silently dropped."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = [argument.partition("=")[0] for argument in args]
        for option in self.params:
            is_single_flag = option.opts[0].startswith("-") and not option.multiple
            if is_single_flag and sum(map(given.count, option.opts)) > 1:
                raise cutline.InputError(f"{option.opts[0]} takes one value. Give it once.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> None:
        """Typer would exit with 1 on a closed pipe, and that means an unmet requirement."""
        try:
            try:
                super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:
            # Python flushes once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(PIPE_CLOSED)


# By name, since no system has them all.
ENDING_SIGNALS = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGXCPU", "SIGBREAK")
# The module of each command, in the order of the help.
COMMANDS = {
    "tune": "tuning",
    "sample": "sample",
    "sample-size": "sample",
    "triage": "tuning",
    "budget": "tuning",
    "train": "tuning",
    "bands": "rule_files",
    "apply": "apply",
    "sql": "rule_files",
    "evaluate": "judging",
    "compare": "judging",
    "monitor": "judging",
    "carry-over": "rule_files",
}


def make_app(wanted: Sequence[str] = ()) -> typer.Typer:
    """Build the app with only the ``wanted`` commands, or else all: each is slow to set up."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_overview)
    for name in [word for word in wanted if word in COMMANDS] or COMMANDS:
        command = getattr(import_module(f"cutline.cli.{COMMANDS[name]}"), name.replace("-", "_"))
        app.command(name, cls=_Command)(with_flags(command))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"cutline {cutline.__version__}")
        raise typer.Exit


def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Turn classifier scores into decisions.

    Exit status: 0 done, 1 a requirement cannot be met or was not met, or monitor raised an
    alarm, 2 bad input or usage, 3 a crash.
    """


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input ends in a message, never in a traceback."""
    # Tracing the imported objects, as they are made and as Python exits, is a fifth of a command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    ARGUMENTS.set(sys.argv[1:] if arguments is None else arguments)
    try:
        with _exiting_on_signals(), warnings.catch_warnings(), progress.showing(), transaction():
            warnings.simplefilter("always", cutline.CutlineWarning)
            warnings.showwarning = _saying_each_once()
            app = make_app(ARGUMENTS.get()[:1])
            # On Windows, Typer would expand a quoted glob or pattern of columns.
            app(arguments, prog_name="cutline", windows_expand_args=False)
    except cutline.InfeasibleError as error:
        _fail(error.message, NOT_MET)
    except cutline.InputError as error:
        say("Error: ", error.message)
        offer(error.message)
        sys.exit(BAD_INPUT)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        _fail(f"{cause}: {error.filename}" if error.filename else cause, BAD_INPUT)
    except MemoryError:
        _fail("There is not enough memory for this. Try fewer rows or columns.", CRASHED)
    except Exception:
        for line in traceback.format_exc().splitlines():
            say(line)
        _fail("Cutline crashed. That is its own fault: please report the lines above.", CRASHED)


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """As an exception, a signal to end removes drafts and scratch files on its way out."""
    with ExitStack() as restore:
        for number in signal.Signals:
            # A signal that is ignored, as SIGHUP is under nohup, stays so.
            if number.name in ENDING_SIGNALS and signal.getsignal(number) != signal.SIG_IGN:
                previous = signal.signal(number, lambda received, _: sys.exit(128 + received))
                restore.callback(signal.signal, number, previous)
        yield


def _saying_each_once() -> Callable[..., None]:
    """Warnings in the command line's words. Each batch of a file would repeat them."""
    say_once = cache(say)

    def show_warning(warning: Warning | str, *_: object, **__: object) -> None:
        if isinstance(warning, cutline.CutlineWarning):
            code = f" [{warning.code}]" if warning.code else ""
            say_once(f"Warning{code}: ", warning.message)
        else:
            say_once(f"Warning: {warning}")

    return show_warning


def _fail(message: str, status: int) -> NoReturn:
    say("Error: ", message)
    sys.exit(status)
