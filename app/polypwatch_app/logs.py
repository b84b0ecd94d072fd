"""The log of the commands that run for hours: the server and `watch`."""

import logging

_PACKAGES = ("polypwatch_serving", "polypwatch_export", "polypwatch_app")


def start_logging(with_times: bool = True) -> None:
    """Send our records to standard error, and other libraries' only from warnings up."""
    layout = "%(asctime)s %(levelname)-7s %(message)s" if with_times else "%(message)s"
    logging.basicConfig(format=layout, datefmt="%Y-%m-%dT%H:%M:%S%z", force=True)
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
