"""The one error that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A scan, data set, setting or weights file cannot be used. The message names it and the cause."""


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Puts ``subject`` in front of the message of an :class:`InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{subject}: {error}") from None


def input_error_behind(error: BaseException | None) -> InputError | None:
    """The :class:`InputError` that MONAI has wrapped in errors of its own, if there is one."""
    while error is not None and not isinstance(error, InputError):
        error = error.__cause__
    return error


@contextmanager
def unwrapped() -> Iterator[None]:
    """Raises a wrapped :class:`InputError` as itself."""
    try:
        yield
    except Exception as error:
        if cause := input_error_behind(error):
            raise cause from None
        raise


def first_line(error: BaseException) -> str:
    """A library's error, cut to fit in one of our messages."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0]
