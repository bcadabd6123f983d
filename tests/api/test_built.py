"""The headers, libraries and command against their records, and against each other."""

import functools
import os
import re
from pathlib import Path

import built_facts
import pytest
import record
from c_facts import header_facts

ROOT = Path(__file__).parents[2]
PLAIT = Path(os.environ["TEST_BIN_DIR"]) / "plait"
LIB = PLAIT.parents[1] / "lib"

GATHERERS = {
    "headers": lambda: header_facts(ROOT / "include"),
    "libraries": lambda: built_facts.library_facts(LIB),
    "command": lambda: built_facts.command_facts(PLAIT),
    "variables": lambda: built_facts.variable_facts(PLAIT),
    "formats": lambda: built_facts.format_facts(ROOT),
}


@functools.cache
def facts(part):
    return GATHERERS[part]()


def named(kind, part):
    return {key.removeprefix(f"{kind} ") for key in facts(part) if key.startswith(f"{kind} ")}


@pytest.mark.parametrize("part", GATHERERS)
def test_nothing_is_broken(part):
    record.require_no_break(record.RECORDS / f"{part}.txt", facts(part))


@pytest.mark.parametrize("part", GATHERERS)
def test_everything_is_recorded(part):
    record.require_all_recorded(record.RECORDS / f"{part}.txt", facts(part))


def test_the_library_exports_what_the_headers_declare_and_nothing_else():
    assert set(built_facts.exports(LIB / "libplait.so")) == named("function", "headers")


def test_the_command_takes_the_flags_that_its_help_lists():
    for flag in named("flag", "command"):
        words = flag.split()[1:]
        if facts("command")[f"flag {flag}"]:
            assert f"{words[-1]} needs a value" in built_facts.run_plait(PLAIT, *words).stderr
        elif words[-1] not in ("-h", "--help"):
            assert built_facts.run_plait(PLAIT, *words, "--help").returncode == 0, flag


def test_front_ends_use_only_the_variables_that_the_library_lists():
    text = built_facts.source_text(ROOT, "cli", "compat", "python")
    used = set(re.findall(r'"(PLAIT_\w+)["=]', text))
    assert "PLAIT_PROXY" in used
    assert used - named("variable", "variables") == set()
