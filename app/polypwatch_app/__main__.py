"""The `polypwatch` command."""

import os
import signal
import sys

from polypwatch import PolypWatchError
from polypwatch_app.logs import start_logging


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    start_logging(with_times=False)
    _leave_by_exception_on("SIGTERM", "SIGHUP")
    try:
        from polypwatch_app.commands import app

        app(prog_name="polypwatch")
    except ModuleNotFoundError as error:
        sys.exit(
            f"error: this needs {error.name}. In PolypWatch's folder, run: pip install '.[all]' "
            "(or '.[app]' for a room's PC that uses a server elsewhere)"
        )
    except (PolypWatchError, OSError) as error:
        sys.exit(f"error: {error}")


def _leave_by_exception_on(*names: str) -> None:
    """So that reports are written, files closed and servers stopped."""
    for name in names:
        number = getattr(signal, name, None)  # Windows has no SIGHUP
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as `nohup` leaves it
            signal.signal(number, lambda received, _: sys.exit(128 + received))


if __name__ == "__main__":
    main()
