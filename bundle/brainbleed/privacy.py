"""Keeps the DICOM libraries from printing what a header holds."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

LIBRARIES = ("pydicom", "highdicom")
_lock, _silence, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def quiet_headers() -> Iterator[None]:
    """pydicom and highdicom warn and log about each irregular value, and quote it, also if it is a name.

    Warning filters belong to the process, so threads share one silence, which lasts until the last has left it.
    """
    global _users
    with _lock:
        if not _users:
            _silence.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module="|".join(LIBRARIES))
            for logger in map(logging.getLogger, LIBRARIES):
                _silence.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _silence.close()
