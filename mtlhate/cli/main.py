"""The command line. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import logging
import signal
import sys
from typing import Annotated, NoReturn

import typer

import mtlhate
from mtlhate.cli import analyze, annotate, audit, datasets, distill, evaluate, scoring, serve, training, zeroshot
from mtlhate.cli.registering import add_commands
from mtlhate.console import ConsoleHandler, breaking_silence, log
from mtlhate.errors import Interrupted, MtlhateError, is_out_of_memory

app = typer.Typer(
    help="Train one hate-speech detector on many datasets at once, and score posts with it.\n\n"
    "To try it out, run 'mtlhate demo'. For a command's options and an example, run 'mtlhate COMMAND -h'.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
add_commands(app, training.demo, training.train, training.experiment, takes_overrides=True)
add_commands(app, scoring.predict, serve.serve, evaluate.evaluate, audit.audit, scoring.adapt, distill.distill)
add_commands(app, scoring.export, analyze.analyze, analyze.explain, zeroshot.zeroshot)
app.add_typer(datasets.app, name="datasets", short_help=datasets.SUMMARY)
app.add_typer(annotate.app, name="annotate", short_help=annotate.SUMMARY)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mtlhate {mtlhate.__version__}")
        raise typer.Exit


@app.callback()
def _any_command(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line, and turn each error that a user can fix into one line."""
    # Searching the libraries' objects for garbage, on import and on exit, would take a third of a short job.
    gc.set_threshold(50_000)
    atexit.register(_skip_last_collection)
    log.handlers = [handler := ConsoleHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with breaking_silence(handler):
            app(prog_name="mtlhate")
    except Interrupted as stop:
        _end(str(stop), stop.status)
    except MtlhateError as error:
        _fail(str(error), error.status)
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT:
            _end("Stopped. 'train', 'experiment' and 'predict' go on when they are run again.", stop.code)
        raise
    except Exception as error:
        if is_out_of_memory(error):
            _fail("Out of memory. This needs a smaller input or model, or more memory.")
        if isinstance(error, OSError) and error.filename:
            _fail(f"Cannot use {error.filename}: {error.strerror}.")
        raise


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # it would list its objects as leaked
        gc.freeze()


def _fail(message: str, status: int = 1) -> NoReturn:
    _end(f"Error: {message}", status)


def _end(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)
