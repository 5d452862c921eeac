"""Adding a function to the command line, with the help that its docstring gives."""

import inspect
from collections.abc import Callable

from typer import Typer

NOT_WRAPPED = "\b\n"  # Click leaves the lines of a paragraph that starts so as they are


def add_commands(app: Typer, *commands: Callable[..., None], takes_overrides: bool = False) -> None:
    """Add commands, each under its function's name without a leading `run_`.

    A docstring's first paragraph is the summary, which Click would cut off at the end of the line. Its section
    `Example:` is shown after the options.

    Args:
        app: The group of commands.
        *commands: The functions.
        takes_overrides: Whether an unknown option is passed on as an override, so that its error can name the setting.
    """
    for command in commands:
        description, heading, examples = (inspect.getdoc(command) or "").partition("Example:")
        app.command(
            command.__name__.removeprefix("run_"),
            help=description,
            short_help=" ".join(description.partition("\n\n")[0].split()),
            epilog=NOT_WRAPPED + heading + examples,
            context_settings={"ignore_unknown_options": takes_overrides},
        )(command)
