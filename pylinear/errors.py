"""The failures and warnings that a user is meant to read."""

import warnings


class PylinearError(ValueError):
    """Input, options or resources rule the job out. The message is one line: cause and remedy."""


class BareError(PylinearError):
    """One that LIBLINEAR prints with no "ERROR:" before it, as it does all that concern a file."""


class PylinearWarning(UserWarning):
    """The job goes on, but the result may not be what was meant."""


def warn(message: str) -> None:
    warnings.warn(message, PylinearWarning, stacklevel=2)
