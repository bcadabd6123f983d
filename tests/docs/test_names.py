"""What the pages quote exists: names in C and Python, variables, options, targets and messages."""

import ast
import functools
import pkgutil
import re

import llm_datadist
import plait
from manual import PAGES, PLAIT, ROOT, found_in_pages, read_all, run
from plait import kv

# What the pages call things, other than by a module's full name.
OWNERS = {
    "kv": kv,
    "Key": kv.Key,
    "engine": kv.Engine,
    "cache": kv.Cache,
    "transfer": kv.Transfer,
    "comm": plait.Communicator,
    "request": plait.Request,
    "stream": plait.Stream,
    "device": plait.Device,
    "Device": plait.Device,
    "Stream": plait.Stream,
    "Tensor": llm_datadist.Tensor,
}
FILE_SUFFIXES = {"h", "c", "pc"}


def words(text):
    return set(re.findall(r"\w+", text))


def variables():
    return set(re.findall(r"^  (PLAIT_\w+)", run(PLAIT, "info"), re.MULTILINE))


def test_c_names_and_variables_exist():
    building = read_all("Makefile", "CMakeLists.txt", "cmake/*.cmake")
    known = words(read_all("include/plait/*.h")) | variables()
    known |= {"PLAIT_0", "plait_new"}  # in the example of a version script
    known |= {name for name in words(building) if name.isupper()}

    def unknown(page):
        for name in re.findall(r"\b(?:plait|PLAIT)_\w+", page.code):
            is_prefix = name.endswith("_") and any(other.startswith(name) for other in known)
            if name not in known and not is_prefix and f"{name} is not an option" not in page.code:
                yield name

    assert found_in_pages(unknown) == []


def test_every_variable_is_described():
    assert variables() - words(PAGES["options"].code) == set()


@functools.cache
def names_under_plait_torch():
    """From the source, since importing PyTorch would take longer than all of these tests."""
    names = set()
    for path in (ROOT / "python/plait/torch").glob("*.py"):
        module = f"plait.torch.{path.stem}".removesuffix(".__init__")
        defined = (getattr(node, "name", None) for node in ast.parse(path.read_text()).body)
        names |= {module, *(f"{module}.{name}" for name in defined if name)}
    return names


def exists_in_python(name):
    if name.startswith("plait.torch"):
        return name in names_under_plait_torch()
    first, _, rest = name.partition(".")
    try:
        if first not in OWNERS:
            pkgutil.resolve_name(name)
        else:
            functools.reduce(getattr, rest.split("."), OWNERS[first])
    except (AttributeError, ImportError):
        return False
    return True


def test_python_names_exist():
    owners = "|".join(["plait", "llm_datadist", *OWNERS])

    def unknown(page):
        names = re.findall(rf"(?<![\w./])(?:{owners})(?:\.\w+)+", "\n".join(page.quoted))
        for snippet in page.snippets("python"):
            names += re.findall(r"\bplait(?:\.\w+)+", snippet)
            for node in ast.walk(ast.parse(snippet)):
                if isinstance(node, ast.ImportFrom):
                    names += [f"{node.module}.{alias.name}" for alias in node.names]
        for name in names:
            if name.rpartition(".")[2] not in FILE_SUFFIXES and not exists_in_python(name):
                yield name

    assert found_in_pages(unknown) == []


def test_bare_names_on_the_python_page_are_in_the_package():
    known = words(read_all("python/plait/**/*.py", "python/plait/*.pyi"))
    elsewhere = {"bytearray", "mmap", "ml_dtypes", "MemoryError", "LookupError"}
    bare = {span for span in PAGES["python"].quoted if span.isidentifier()}
    assert bare - known - elsewhere == set()


def test_the_command_has_the_options():
    usage = functools.cache(lambda command: run(PLAIT, *command.split(), "--help"))
    call = r"\bplait (run|bench kv|bench matmul|bench|trace|ranktable)((?: +[^ \n#&]+)*)"

    def unknown(page):
        for command, rest in re.findall(call, page.code):
            before_the_program = rest.split(" ./")[0]
            for option in re.findall(r" (--?[a-z][\w-]*)", before_the_program):
                if not re.search(rf" {option}[ ,]", usage(command)):
                    yield f"plait {command} {option}"

    assert found_in_pages(unknown) == []
    options = re.findall(r"--[a-z][\w-]*", usage("run") + usage("bench"))
    assert {option for option in options if option not in PAGES["command"].code} == set()


def test_make_has_the_targets_and_each_is_described():
    phony = " ".join(re.findall(r"^\.PHONY:(.*)", read_all("Makefile"), re.MULTILINE))
    targets = set(phony.split())

    def named(page):
        return set(re.findall(r"^make ([a-z][\w-]*)", page.code, re.MULTILINE))

    assert found_in_pages(lambda page: named(page) - targets) == []
    steps_of_others = {"all", "lint-tools", "lint-python", "lint-c", "python-packages"}
    assert targets - steps_of_others - set().union(*map(named, PAGES.values())) == set()


def test_source_files_exist():
    folders = "src|tests|python|compat|cli|examples|scripts|bench|include"

    def missing(page):
        paths = re.findall(rf"(?:^| )((?:{folders})/[\w./-]*)", page.code, re.MULTILINE)
        return (path for path in paths if not (ROOT / path).exists())

    assert found_in_pages(missing) == []


def test_troubleshooting_quotes_real_messages():
    """Between its values, each is made of the source's own words."""
    source = re.sub(r'"\s+"', "", read_all("src/**/*.c", "cli/**/*.c", "scripts/need.sh"))
    inserted = r"[A-Z]{3,}|ranks?|build|communicator|left the group|collective call"
    value = rf'…|[,:;] |\(.*?\)|\[.*?\]|"\w+"|\w*[\d_][\w.:]*|\b(?:{inserted})\b'
    messages = re.findall(r"^\| `([^`]+)` \|", PAGES["troubleshooting"].prose, re.MULTILINE)
    pieces = {piece.strip() for message in messages for piece in re.split(value, message)}
    assert messages
    assert {piece for piece in pieces if piece not in source} == set()
