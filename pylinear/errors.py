"""The failures and warnings that a user is meant to read."""


class PylinearError(ValueError):
    """Input, options or resources rule the job out. The message is one line: cause and remedy."""


class PylinearWarning(UserWarning):
    """The job goes on, but the result may not be what was meant."""
