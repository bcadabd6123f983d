"""Compares facts about the public surface with those on record, and adds new ones.

Facts are a dict. In a record each is a line, `key = value`, or the key alone if it has no value.
"""

import ast
import os
from pathlib import Path

import pytest

RECORDS = Path(__file__).with_name("record")
HEADING = "# Released programs depend on these. `make record-api` adds to them.\n"

# Only the library makes these, and programs see them one at a time through a pointer.
MADE_BY_THE_LIBRARY = {"plait_rank_entry"}


def line(key, value):
    return f"{key} = {value}" if value else key


def read(path):
    lines = path.read_text().splitlines()
    return dict(text.partition(" = ")[::2] for text in lines if not text.startswith("#"))


def write(path, facts):
    path.write_text(HEADING + "".join(f"{line(*fact)}\n" for fact in sorted(facts.items())))


def _may_grow(struct, recorded):
    return recorded.get(f"field {struct}.size") == "size_t at 0" or struct in MADE_BY_THE_LIBRARY


def _bytes(size):
    return int(size.removesuffix(" bytes"))


def _parameters(signature):
    """Those that may be positional, in order, and the set of the rest: (name, kind, default)."""
    given = ast.parse(f"def f{signature}: pass").body[0].args

    def described(arguments, kind, defaults):
        return [
            (argument.arg, kind, default and ast.unparse(default))
            for argument, default in zip(arguments, defaults, strict=False)
        ]

    only, either = given.posonlyargs, given.args
    defaults = [None] * (len(only) + len(either) - len(given.defaults)) + given.defaults
    ordered = described(only, "only", defaults) + described(either, "either", defaults[len(only) :])
    stars = {(star, star, "()") for star in ("vararg", "kwarg") if getattr(given, star)}
    return ordered, stars | set(described(given.kwonlyargs, "keyword", given.kw_defaults))


def _only_gained_options(old, new):
    (old_ordered, old_named), (new_ordered, new_named) = _parameters(old), _parameters(new)
    gained = [*new_ordered[len(old_ordered) :], *(new_named - old_named)]
    return (
        new_ordered[: len(old_ordered)] == old_ordered
        and old_named <= new_named
        and all(default is not None for _, _, default in gained)
    )


def _is_compatible(key, value, recorded):
    kind, _, name = key.partition(" ")
    old = recorded[key]
    if kind == "struct":
        return _may_grow(name, recorded) and _bytes(value) > _bytes(old)
    if kind == "python" and old.startswith("(") and value.startswith("("):
        return _only_gained_options(old, value)
    return key.startswith("macro PLAIT_VERSION_")


def _harm_of_adding(key, value, recorded):
    kind, _, name = key.partition(" ")
    struct = name.partition(".")[0]
    size = recorded.get(f"struct {struct}")
    if kind != "field" or size is None:
        return None
    if not _may_grow(struct, recorded):
        return "its struct does not start with `size`, so it cannot grow"
    if int(value.rpartition(" at ")[2]) < _bytes(size):
        return f"it lies within the {size} that programs already pass, and need not have cleared"
    return None


def compare(recorded, found):
    """Describes the breaks, and the compatible differences: two lists."""
    breaks, news = [], []
    for key in sorted(recorded.keys() | found.keys()):
        old, value = recorded.get(key), found.get(key)
        if value is None:
            breaks.append(f"gone: {line(key, old)}")
        elif old is None:
            harm = _harm_of_adding(key, value, recorded)
            if harm:
                breaks.append(f"added: {line(key, value)}; {harm}")
            else:
                news.append(f"added: {line(key, value)}")
        elif value != old:
            change = f"changed: {key} was {old} and is {value}"
            (news if _is_compatible(key, value, recorded) else breaks).append(change)
    return breaks, news


def _fail(heading, differences, remedy):
    pytest.fail("\n    ".join([heading, *differences]) + f"\n{remedy}", pytrace=False)


def require_no_break(path, found):
    if breaks := compare(read(path), found)[0]:
        _fail(
            f"This breaks programs that rely on {path}:",
            breaks,
            "Keep what is recorded, and add beside it; see docs/compatibility.md.",
        )


def require_all_recorded(path, found):
    """Under `make record-api` it records them instead, unless anything is broken."""
    breaks, news = compare(read(path), found)
    if news and os.environ.get("RECORD_API") == "1" and not breaks:
        write(path, found)
    elif news:
        _fail(
            f"These are public, but not in {path}:",
            news,
            "If they are meant to last, run `make record-api`, with nothing broken, and commit it.",
        )
