"""The `neurolcs` command. Each subcommand imports its heavy libraries when it runs."""

import atexit
import gc
import io
import os
import sys
import warnings
from typing import Annotated, NoReturn

import typer

from neurolcs import __version__
from neurolcs.cli.apply import score, transform
from neurolcs.cli.demo import demo
from neurolcs.cli.display import print_note
from neurolcs.cli.fit import fit
from neurolcs.cli.maze import maze
from neurolcs.cli.report import report
from neurolcs.cli.sweep import sweep
from neurolcs.runs.interruption import Interrupted

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (demo, fit, transform, score, maze, report, sweep):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Learning classifier systems: reduce a table, or learn a maze."""
    if context.invoked_subcommand is None:
        print(__version__ if version else context.get_help())


def main(arguments: list[str] | None = None) -> NoReturn:
    """Run a command. A mistake gets one line on standard error and a non-zero exit.

    A warning gets one line there too, and the command goes on.
    """
    # Arrow's own allocator reserves a gigabyte at its first use, which a cap on the heap counts.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if arguments is None:  # the process is ours, and need not search torch for garbage as it ends
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack a letter of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print_note(message)
            sys.exit(app(arguments, prog_name="neurolcs", standalone_mode=False) or 0)
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        sys.exit(stop.exit_code)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, MemoryError) as error:
        _fail(str(error) or "out of memory")
    except typer.TyperException as error:
        _fail(error.format_message(), code=2)


def _fail(message: str, code: int = 1) -> NoReturn:
    print("error:", " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(code)
