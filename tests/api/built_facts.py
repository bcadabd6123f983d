"""What the libraries export, what the command takes, and the versions of the formats."""

import os
import re
import subprocess

from c_facts import output_of

# Some linkers export these from every library.
LINKERS_OWN = re.compile(r"_init|_fini|_edata|_+end_*|_+bss_(start|end)_*")

FORMATS = {
    "bench JSON": r"BENCH_JSON_VERSION = (\d+)",
    "IPC handle": r"\bHANDLE_VERSION = (\d+)",
    "join file": r'"plait-invitation-(\d+):"',
    "key file": r'"plait-key-(\d+):"',
    "proxy protocol": r"\bPROXY_VERSION = (\d+)",
    "trace dump": r"#define PLAIT_TRACE_VERSION (\d+)",
    "wire": r"\bWIRE_VERSION (?:= )?(\d+)",
}


def exports(library):
    """Each symbol's version, or ""."""
    rows = (row.split() for row in output_of("nm", "-D", "--defined-only", library).splitlines())
    symbols = (name.partition("@")[::2] for _, kind, name in rows if kind != "A")  # A: a version
    return {
        name: version.lstrip("@") for name, version in symbols if not LINKERS_OWN.fullmatch(name)
    }


def library_facts(lib):
    """Of libplait and the drop-ins, under their sonames."""
    facts = {}
    for path in [lib / "libplait.so", *(lib / "plait").rglob("lib*.so*")]:
        if path.read_bytes().startswith(b"\x7fELF"):  # the others are scripts for the linker
            soname = re.search(r"\(SONAME\).*\[(.+)\]", output_of("readelf", "-d", path))[1]
            facts[f"library {path.relative_to(lib)}"] = soname
            facts |= {f"symbol {soname} {name}": v for name, v in exports(path).items()}
    return facts


def run_plait(plait, *words):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PLAIT_")}
    return subprocess.run(
        [plait, *words], env=variables, capture_output=True, text=True, timeout=120
    )


def command_facts(plait, words=()):
    """What --help lists, for the command and those below it."""
    done = run_plait(plait, *words, "--help")
    assert done.returncode == 0, done.stderr
    name = " ".join(["plait", *words])
    facts = {f"command {name}": ""}
    for flags, value in re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)( \S+)?", done.stdout, re.MULTILINE):
        facts |= {f"flag {name} {flag}": "VALUE" if value else "" for flag in flags.split(", ")}
    below = rf"{name} ([a-z]+) --help" if words else r"^  ([a-z]+)  "
    for word in re.findall(below, done.stdout, re.MULTILINE):
        facts |= command_facts(plait, (*words, word))
    return facts


def variable_facts(plait):
    """The options that `plait info` lists, and the words that each takes."""
    facts = {}
    listing = run_plait(plait, "info").stdout.partition("\noptions\n")[2]
    for entry in re.split(r"^  (?=PLAIT_)", listing, flags=re.MULTILINE)[1:]:
        name = entry.split()[0]
        choices = re.search(r"\((\w+(?:, \w+)+)\)$", " ".join(entry.split()))
        facts[f"variable {name}"] = ""
        if choices:
            facts |= {f"variable {name} takes {word}": "" for word in choices[1].split(", ")}
    return facts


def source_text(root, *folders):
    paths = (path for folder in folders for path in (root / folder).rglob("*"))
    return "".join(path.read_text() for path in paths if path.suffix in (".c", ".h", ".py"))


def format_facts(root):
    text = source_text(root, "include", "src", "cli", "compat")
    facts = {}
    for name, pattern in FORMATS.items():
        versions = set(re.findall(pattern, text))
        assert len(versions) == 1, f"{pattern} should find the one version of the {name}"
        facts[f"format {name}"] = versions.pop()
    return facts
