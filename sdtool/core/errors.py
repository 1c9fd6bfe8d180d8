"""Failures that the user can act on. Each message is one line that names the cause."""


class SdtoolError(Exception):
    """The work cannot be done: exit status 1."""


class UsageError(SdtoolError):
    """The call itself is wrong: exit status 2."""
