"""The command line."""

import gc
import io
import signal
import sys
import warnings

from acclimate.cli.commands import app


def main() -> None:
    # Stop as Ctrl-C does, so that unfinished files are cleared away.
    for name in ("SIGTERM", "SIGHUP"):
        if (stop := getattr(signal, name, None)) and signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Whatever a user can act on is printed as a note, but for trouble with the cache, which is no finding.
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("default", "The cache ")
        warnings.formatwarning = lambda message, *_, **__: f"{message}\n"
    # Full collections, while libraries are imported and again at the exit, cost half a second and free next to nothing.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    try:
        app(prog_name="acclimate")
    finally:
        gc.freeze()
