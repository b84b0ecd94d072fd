"""One exception tree. Each branch calls for a different reaction."""


class PolypWatchError(Exception):
    """The root of every error that PolypWatch raises on purpose. Its text names the cause.

    Example:
        >>> try:
        ...     result = client.analyze(frame)
        ... except PolypWatchError as error:
        ...     print(f"no assistance: {error}")
    """


class BadInputError(PolypWatchError, ValueError):
    """The frame, file or argument is at fault. Trying again will not help.

    Example:
        >>> client.analyze(np.zeros((4, 4, 3), np.uint8))
        Traceback (most recent call last):
        BadInputError: 4x4 is too small: the least is 16 px a side
    """


class OverloadedError(PolypWatchError):
    """The server is up, but refused the frame because its queue is full or too slow.

    Example:
        >>> with contextlib.suppress(OverloadedError):  # drop this frame, and send the next
        ...     result = client.analyze(frame)
    """


class DeadlineError(PolypWatchError, TimeoutError):
    """No answer came within the timeout. The server is overloaded, or hangs.

    Example:
        >>> Client("gpu.example:8001", timeout_s=0.001).analyze(frame)
        Traceback (most recent call last):
        DeadlineError: gpu.example:8001 did not answer in time
    """


class UnreachableError(PolypWatchError, ConnectionError):
    """No connection to a server that has the pipeline. The client reconnects by itself.

    Example:
        >>> try:
        ...     result = client.analyze(frame)
        ... except UnreachableError:
        ...     time.sleep(1)
    """


class ServerError(PolypWatchError):
    """The server failed on a good frame, or could not be started. Its log says more.

    Example:
        >>> try:
        ...     result = client.analyze(frame)
        ... except ServerError as error:
        ...     tell_the_engineer(error)
    """
