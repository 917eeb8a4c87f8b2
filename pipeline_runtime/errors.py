"""Errors that are shown to users as a message, never as a traceback."""


class HeadraceError(Exception):
    """A failure whose message names the cause and the next step."""

    exit_status = 1


class SpecError(HeadraceError):
    """The spec or the command line is wrong. A retry cannot help."""

    exit_status = 2


class DataError(HeadraceError):
    """The data was refused. A retry cannot help until the data or the spec changes."""

    exit_status = 3


def error_for(exit_status: int, message: str) -> HeadraceError:
    """Rebuild an error that crossed a process boundary."""
    kinds = {kind.exit_status: kind for kind in (SpecError, DataError)}
    return kinds.get(exit_status, HeadraceError)(message)
