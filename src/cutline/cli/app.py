"""The `cutline` command, and what its exit status means."""

import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

import cutline
from cutline import progress
from cutline.cli.apply_command import apply
from cutline.cli.bands_command import bands
from cutline.cli.budget_command import budget
from cutline.cli.carry_over_command import carry_over
from cutline.cli.compare_command import compare
from cutline.cli.evaluate_command import evaluate
from cutline.cli.flags import with_flags
from cutline.cli.monitor_command import monitor
from cutline.cli.printing import BAD_INPUT, CRASHED, NOT_MET, PIPE_CLOSED, offer, say
from cutline.cli.sample_command import sample
from cutline.cli.sql_command import sql
from cutline.cli.train_command import train
from cutline.cli.triage_command import triage
from cutline.cli.tune_command import tune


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


app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_CHOOSING = tune, sample, triage, budget, train, bands
_USING = apply, sql, evaluate, compare, monitor, carry_over
for command in (*_CHOOSING, *_USING):
    app.command(command.__name__.replace("_", "-"), cls=_Command)(with_flags(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"cutline {cutline.__version__}")
        raise typer.Exit


@app.callback()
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
    # As an exception, termination removes drafts and scratch files on its way out.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings(), progress.showing():
            warnings.simplefilter("always", cutline.CutlineWarning)
            warnings.showwarning = _saying_each_once()
            app(arguments, prog_name="cutline")
    except cutline.InfeasibleError as error:
        _fail(error.message, NOT_MET)
    except cutline.InputError as error:
        say("Error: ", error.message)
        offer(error.message, sys.argv[1:] if arguments is None else arguments)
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
    finally:
        signal.signal(signal.SIGTERM, previous)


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
