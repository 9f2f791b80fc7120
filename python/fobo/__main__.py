"""The `fobo` command, which is written in Rust."""

import signal
import sys

from fobo import _core


def main() -> int:
    """Runs the command line, and gives its exit code."""
    # The command answers Ctrl-C itself.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _core.command(["fobo", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
