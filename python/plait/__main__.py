"""The `plait` command, and `python -m plait`."""

import os
import signal
import sys

from plait._installation import prefix


def main() -> None:
    # Python ignores these, and every rank of a job would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    program = prefix() / "bin" / "plait"
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
