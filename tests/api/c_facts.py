"""What the C headers declare, by pycparser, with the compiler's word on sizes and values."""

import copy
import os
import re
import subprocess
import tempfile
from pathlib import Path

from pycparser import CParser, c_ast
from pycparser.c_generator import CGenerator

COMPILER = [os.environ.get("CC", "cc"), "-std=c11"]

# The parser sees empty system headers, and needs to know only that these are types.
SYSTEM_TYPES = ["bool", "size_t", "uintptr_t", "pthread_t"]
SYSTEM_TYPES += [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def output_of(*command, text=None):
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _preprocess(include, headers, scratch, *options):
    for header in headers:
        for name in re.findall(r"#include <([^/>]+)>", header.read_text()):
            (scratch / name).touch()
    paths = ["-nostdinc", "-I", include, "-I", scratch, "-D__attribute__(x)="]
    return output_of(*COMPILER, "-E", "-P", *paths, *options, include / "plait" / "plait.h")


class _Unnamer(c_ast.NodeVisitor):
    def visit_TypeDecl(self, node):
        node.declname = None
        if isinstance(node.type, c_ast.Enum):
            node.type.values = None
        elif isinstance(node.type, c_ast.Struct):
            node.type.decls = None


def _spelled(declared_type):
    """With no names of parameters, and no bodies."""
    bare = copy.deepcopy(declared_type)
    _Unnamer().visit(bare)
    return CGenerator().visit(c_ast.Typename(None, [], None, bare)).strip()


def _declared(node):
    """Yields (key, words, expression). The compiler's value for it takes the place of {}."""
    if isinstance(node, c_ast.Decl) and isinstance(node.type, c_ast.FuncDecl):
        yield f"function {node.name}", _spelled(node.type), None
        return
    assert isinstance(node, c_ast.Typedef), f"c_facts.py cannot record {CGenerator().visit(node)}"
    name, body = node.name, node.type.type
    yield f"typedef {name}", _spelled(node.type), None
    assert not isinstance(body, c_ast.Union), f"c_facts.py cannot record the union {name}"
    if isinstance(body, c_ast.Enum):
        yield f"enum {name}", "{} bytes", f"sizeof({name})"
        for each in body.values.enumerators:
            yield f"enumerator {each.name}", f"{{}} of {name}", each.name
    elif isinstance(body, c_ast.Struct) and body.decls:
        yield f"struct {name}", "{} bytes", f"sizeof({name})"
        for field in body.decls:
            words = f"{_spelled(field.type)} at {{}}"
            yield f"field {name}.{field.name}", words, f"offsetof({name}, {field.name})"


def _defined(listing):
    """Likewise for macros. Those that end in _ are private, and include guards are empty."""
    for name, rest in re.findall(r"^#define (PLAIT_\w*[^\W_])([ (].*\S)", listing, re.MULTILINE):
        text = rest.strip()
        if name == "PLAIT_API":
            continue
        if rest.startswith("(") or text.startswith('"') or name.endswith("_INIT"):
            yield f"macro {name}", text, None
        else:
            yield f"macro {name}", "{}", name


def _evaluate(include, scratch, expressions):
    prints = "".join(f'printf("%lld\\n", (long long)({each}));\n' for each in expressions)
    source = f"#include <plait/plait.h>\n#include <stdio.h>\nint main(void) {{\n{prints}}}\n"
    output_of(*COMPILER, "-I", include, "-o", scratch / "values", "-x", "c", "-", text=source)
    return iter(output_of(scratch / "values").split())


def header_facts(include):
    headers = list((include / "plait").glob("*.h"))
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        prelude = "".join(f"typedef int {name};" for name in SYSTEM_TYPES)
        nodes = CParser().parse(prelude + _preprocess(include, headers, scratch)).ext
        found = [fact for node in nodes[len(SYSTEM_TYPES) :] for fact in _declared(node)]
        found += _defined(_preprocess(include, headers, scratch, "-dM"))
        values = _evaluate(include, scratch, [each for _, _, each in found if each])
    facts = {key: words.format(next(values)) if each else words for key, words, each in found}
    return facts | {f"header plait/{header.name}": "" for header in headers}
