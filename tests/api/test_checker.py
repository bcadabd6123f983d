"""The checker itself: each kind of change to a small header or module gets the right verdict."""

import sys
import types

import pytest
import record
from built_facts import library_facts
from c_facts import COMPILER, header_facts, output_of
from python_facts import python_facts

HEADER = """
#include <stdbool.h>
#include <stddef.h>
#define PLAIT_VERSION_MINOR 1
#define PLAIT_LIMIT (1 << 4)
#define PLAIT_FORMAT "one"
typedef enum plait_color { PLAIT_RED, PLAIT_BLUE } plait_color;
typedef struct plait_point { int x, y; bool seen; } plait_point;
typedef struct plait_options { size_t size; char name[8]; int turns; } plait_options;
typedef void plait_visitor(const plait_point *point);
int plait_draw(const plait_point *at, size_t count);
"""

MODULE = """
import enum
from typing import TypedDict, Unpack

__all__ = ["Color", "Pen", "draw"]

class Color(enum.IntEnum):
    RED = 0

class _Options(TypedDict, total=False):
    width: int

class Pen(ValueError):
    def __init__(self, color=Color.RED):
        self.ink = 1

    def lift(self, **options: Unpack[_Options]): ...

def draw(x, y=0, *, tag=1): ...
"""

# The text that is replaced, what replaces it, and words that the failure must have.
HEADER_CHANGES = [
    ("int plait_draw(const plait_point *at, size_t count);", "", "gone: function plait_draw"),
    ("size_t count", "int count", "changed: function plait_draw"),
    ("int plait_draw", "long plait_draw", "changed: function plait_draw"),
    ("const plait_point *at", "plait_point *at", "changed: function plait_draw"),
    ("*point)", "*point, void *context)", "changed: typedef plait_visitor"),
    ("PLAIT_RED,", "PLAIT_RED, PLAIT_GREEN,", "changed: enumerator PLAIT_BLUE"),
    (", PLAIT_BLUE", "", "gone: enumerator PLAIT_BLUE"),
    ("PLAIT_BLUE", "PLAIT_BLUE, PLAIT_FAR = 1L << 40", "changed: enum plait_color"),
    ("1 << 4", "1 << 5", "changed: macro PLAIT_LIMIT was 16 and is 32"),
    ('"one"', '"two"', "changed: macro PLAIT_FORMAT"),
    ("int x, y", "int y, x", "changed: field plait_point.x was int at 0 and is int at 4"),
    ("int x, y", "float x, y", "changed: field plait_point.x"),
    ("bool seen;", "bool seen; int z;", "changed: struct plait_point"),
    ("bool seen;", "bool seen, lit;", "field plait_point.lit = bool at 9; its struct does not"),
    ("name[8]", "name[7]", "changed: field plait_options.name"),
    (" int turns;", "", "changed: struct plait_options"),
    ("int turns;", "size_t first; int turns;", "changed: field plait_options.turns"),
    ("int turns;", "int turns, more;", "field plait_options.more = int at 20; it lies within"),
]
HEADER_ADDITIONS = [
    ("int turns;", "int turns; size_t more;", "plait_options was 24 bytes and is 32 bytes"),
    ("MINOR 1", "MINOR 2", "changed: macro PLAIT_VERSION_MINOR"),
    ("PLAIT_BLUE", "PLAIT_BLUE, PLAIT_GREEN", "added: enumerator PLAIT_GREEN = 2"),
    ("int plait_draw", "void plait_clear(void); int plait_draw", "added: function plait_clear"),
]
MODULE_CHANGES = [
    (', "draw"', "", "gone: python plait.small.draw"),
    ("x, y=0", "a, y=0", "draw"),
    ("x, y=0", "x, y", "draw"),
    ("x, y=0", "x, y=1", "draw"),
    ("x, y=0", "x, z=0, y=0", "draw"),
    ("x, y=0", "x, /, y=0", "draw"),
    ("y=0, *", "*, y=0", "draw"),
    ("tag=1", "label=1", "draw"),
    ("tag=1", "tag=1, must", "draw"),
    ("RED = 0", "RED = 1", "Color.RED was 0 and is 1"),
    ("width", "height", "Pen.lift"),
    ("color=Color.RED", "color", "Pen()"),
    ("self.ink", "self._ink", "gone: python plait.small.Pen.ink"),
    ("(ValueError)", "(KeyError)", "gone: python plait.small.Pen is a builtins.ValueError"),
    ("    def lift", "    @property\n    def lift", "Pen.lift"),
]
MODULE_ADDITIONS = [
    ("y=0", "y=0, z=0", "draw"),
    ("tag=1", "label='', tag=1", "draw"),
    ("width: int", "width: int; depth: int", "Pen.lift"),
    ("RED = 0", "RED = 0; BLUE = 1", "added: python plait.small.Color.BLUE = 1"),
]


@pytest.fixture(scope="module")
def facts_of(tmp_path_factory):
    include = tmp_path_factory.mktemp("include")
    (include / "plait").mkdir()
    known = {}

    def of_header(text):
        (include / "plait" / "plait.h").write_text(text)
        return header_facts(include)

    def of_module(text):
        module = types.ModuleType("plait.small")
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, module.__name__, module)
            exec(text, vars(module))
            return python_facts([module])

    def of(original, old="", new=""):
        assert old in original
        text = original.replace(old, new)
        if text not in known:
            known[text] = (of_header if original is HEADER else of_module)(text)
        return known[text]

    return of


def cases(for_header, for_module):
    return [
        pytest.param(original, *change, id=change[1] or change[0])
        for original, changes in ((HEADER, for_header), (MODULE, for_module))
        for change in changes
    ]


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.delenv("RECORD_API", raising=False)
    return tmp_path / "record.txt"


@pytest.mark.parametrize(("text", "old", "new", "words"), cases(HEADER_CHANGES, MODULE_CHANGES))
def test_a_break_fails_and_cannot_be_recorded(facts_of, path, monkeypatch, text, old, new, words):
    record.write(path, facts_of(text))
    found = facts_of(text, old, new) | {"function plait_new": "void (void)"}
    monkeypatch.setenv("RECORD_API", "1")
    with pytest.raises(pytest.fail.Exception, match="with nothing broken"):
        record.require_all_recorded(path, found)
    assert record.read(path) == facts_of(text)
    with pytest.raises(pytest.fail.Exception, match="This breaks programs") as caught:
        record.require_no_break(path, found)
    assert words in str(caught.value)


@pytest.mark.parametrize(("text", "old", "new", "words"), cases(HEADER_ADDITIONS, MODULE_ADDITIONS))
def test_an_addition_fails_until_it_is_recorded(facts_of, path, monkeypatch, text, old, new, words):
    record.write(path, facts_of(text))
    found = facts_of(text, old, new)
    record.require_no_break(path, found)
    with pytest.raises(pytest.fail.Exception, match="public, but not in") as caught:
        record.require_all_recorded(path, found)
    assert words in str(caught.value)
    monkeypatch.setenv("RECORD_API", "1")
    record.require_all_recorded(path, found)
    assert record.read(path) == found


def test_names_of_c_parameters_and_spellings_of_numbers_are_free(facts_of):
    assert facts_of(HEADER, "size_t count", "size_t length") == facts_of(HEADER)
    assert facts_of(HEADER, "(1 << 4)", "0x10") == facts_of(HEADER)


def test_a_symbol_keeps_its_version_and_its_library(tmp_path):
    def built(soname, version):
        (script := tmp_path / "map").write_text(f"{version} {{ global: plait_*; local: *; }};")
        linker = f"-Wl,-soname={soname},--version-script={script}"
        library = tmp_path / "libplait.so"
        source = "void plait_a(void) {} void hidden(void) {}"
        output_of(*COMPILER, "-shared", "-fPIC", linker, "-o", library, "-xc", "-", text=source)
        return library_facts(tmp_path)

    first = built("libplait.so.0", "ONE")
    assert first == {"library libplait.so": "libplait.so.0", "symbol libplait.so.0 plait_a": "ONE"}
    breaks, _ = record.compare(first, built("libplait.so.0", "TWO"))
    assert breaks == ["changed: symbol libplait.so.0 plait_a was ONE and is TWO"]
    breaks, _ = record.compare(first, built("libplait.so.1", "ONE"))
    assert "gone: symbol libplait.so.0 plait_a = ONE" in breaks
