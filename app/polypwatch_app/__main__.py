"""The `polypwatch` command."""

import os
import signal
import sys

from polypwatch import PolypWatchError


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    # Leave by an exception, so that files are closed and servers stopped.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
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


if __name__ == "__main__":
    main()
