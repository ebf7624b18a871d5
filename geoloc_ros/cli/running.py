"""Runs a command, and turns what the user can mend into one line."""

import sys

import typer

from geoloc_ros.errors import InputError


def run(app: typer.Typer) -> None:
    app.pretty_exceptions_enable = False
    try:
        app()
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}." if error.filename else f"error: {error}")
