"""What plait raises. Every message names the call, the cause and the remedy."""

import builtins
import enum


class Status(enum.IntEnum):
    """The C library's plait_status."""

    OK = 0
    ARG = 1
    USAGE = 2
    NOMEM = 3
    SYSTEM = 4
    PEER = 5
    TIMEOUT = 6
    MISMATCH = 7
    ABORTED = 8
    AUTH = 9
    REVOKED = 10
    DROPPED = 11
    UNSUPPORTED = 12
    DEVICE = 13
    NOT_FOUND = 14
    NOT_LINKED = 15
    EXISTS = 16


class Error(RuntimeError):
    """`failed_ranks` are those that were found dead, silent or late, as far as this rank knows."""

    status: Status

    def __init__(self, message: str, failed_ranks: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.failed_ranks = failed_ranks


class ArgumentError(Error, ValueError):
    """A bad argument or PLAIT_* variable. Nothing has started."""

    status = Status.ARG


class UsageError(Error):
    """A call that is not allowed at this moment. Nothing has started."""

    status = Status.USAGE


class OutOfMemoryError(Error, MemoryError):
    """The host, a device or a pool has no room."""

    status = Status.NOMEM


class SystemCallError(Error):
    """The operating system refused something."""

    status = Status.SYSTEM


class PeerError(Error):
    """Another process died, left or cannot be reached."""

    status = Status.PEER


class TimeoutError(Error, builtins.TimeoutError):
    """The deadline passed."""

    status = Status.TIMEOUT


class MismatchError(Error):
    """Two processes made calls that do not fit together."""

    status = Status.MISMATCH


class AbortedError(Error):
    """This process aborted the communicator, or cancelled the transfer."""

    status = Status.ABORTED


class AuthError(Error):
    """The two ends do not hold the same secret."""

    status = Status.AUTH


class RevokedError(Error):
    """Some rank revoked the communicator."""

    status = Status.REVOKED


class DroppedError(Error):
    """The other ranks have gone on without this one."""

    status = Status.DROPPED


class UnsupportedError(Error):
    """This machine or device cannot do it."""

    status = Status.UNSUPPORTED


class DeviceError(Error):
    """A vendor's library failed."""

    status = Status.DEVICE


class NotFoundError(Error, LookupError):
    """There is no such key, link or segment, or not any more."""

    status = Status.NOT_FOUND


class NotLinkedError(Error):
    """The KV engine has no link to that peer."""

    status = Status.NOT_LINKED


class ExistsError(Error):
    """That key or link is there already."""

    status = Status.EXISTS


_BY_STATUS: dict[int, type[Error]] = {kind.status: kind for kind in Error.__subclasses__()}


def from_status(status: int, message: str, failed_ranks: tuple[int, ...] = ()) -> Error:
    return _BY_STATUS[status](message, failed_ranks)
