"""Where the package keeps the C library, and what that can do on this machine."""

from pathlib import Path

from plait import _core


def prefix() -> Path:
    """The folder with bin/, include/ and lib/, for CMAKE_PREFIX_PATH or a compiler's flags."""
    return Path(_core.__file__).parent


def info() -> dict[str, dict[str, str]]:
    """What `plait info` prints, by section and name."""
    sections: dict[str, dict[str, str]] = {}
    for section, name, value in _core.describe():
        sections.setdefault(section, {})[name] = value
    return sections
