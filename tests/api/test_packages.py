"""The Python packages against their record, and against their own conventions."""

import inspect
import pickle
from pathlib import Path
from types import FunctionType, MemberDescriptorType

import plait
import pytest
import record
from python_facts import is_public, members, public_modules, python_facts

MODULES = public_modules(Path(__file__).parents[2] / "python")
PLAITS_OWN = [module for module in MODULES if module.__name__.startswith("plait")]
RECORD = record.RECORDS / "python.txt"


def test_nothing_is_broken():
    record.require_no_break(RECORD, python_facts(MODULES))


def test_everything_is_recorded():
    record.require_all_recorded(RECORD, python_facts(MODULES))


def is_defined_in(module, value):
    home = getattr(value, "__module__", module.__name__)  # a constant has none
    return home == module.__name__ and not inspect.ismodule(value)


@pytest.mark.parametrize("module", PLAITS_OWN, ids=lambda module: module.__name__)
def test_all_lists_whatever_a_module_defines(module):
    defined = {name for name, value in vars(module).items() if is_defined_in(module, value)}
    assert set(filter(is_public, defined)) - set(module.__all__) == set()


def undocumented(name, value):
    """Constants, and the fields of records, are described with their class."""
    text = value.__doc__
    if not text or text.startswith(f"{value.__name__}("):  # as a dataclass makes one up
        yield name
    for member, part in members(value).items() if inspect.isclass(value) else ():
        kinds = FunctionType | classmethod | staticmethod | property | MemberDescriptorType
        if isinstance(part, kinds) and not inspect.getdoc(getattr(value, member)):
            yield f"{name}.{member}"


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_every_name_has_a_docstring(module):
    exported = {name: getattr(module, name) for name in module.__all__}
    lacking = [
        each for item in exported.items() if callable(item[1]) for each in undocumented(*item)
    ]
    assert module.__doc__
    assert lacking == []


def test_pickles_name_no_private_module():
    for value in (plait.PeerError("lost", (1,)), plait.bfloat16, plait.kv.Key.request(7)):
        pickled = pickle.dumps(value)
        assert b"._" not in pickled
        assert repr(pickle.loads(pickled)) == repr(value)


@pytest.mark.parametrize(
    "cls", [plait.Communicator, plait.Receipt, plait.Request, plait.kv.Cache, plait.kv.Transfer]
)
def test_what_calls_hand_out_cannot_be_constructed(cls):
    with pytest.raises(TypeError, match=f"a {cls.__name__} cannot be made directly"):
        cls()
