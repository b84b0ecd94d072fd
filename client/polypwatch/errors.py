"""One exception tree. Each branch calls for a different reaction."""


class PolypWatchError(Exception):
    """The root of every error that PolypWatch raises on purpose."""


class BadInputError(PolypWatchError, ValueError):
    """The frame, file or argument is at fault. Trying again will not help."""


class OverloadedError(PolypWatchError):
    """The server is up, but refused the frame because its queue is full or too slow."""


class DeadlineError(PolypWatchError, TimeoutError):
    """No answer came within the timeout."""


class UnreachableError(PolypWatchError, ConnectionError):
    """No connection to a server that has the pipeline."""


class ServerError(PolypWatchError):
    """The server failed on a good frame, or could not be started."""
