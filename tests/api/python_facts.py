"""The public names of Python packages.

Annotations are left out, and so is whatever a class inherits from outside the packages: both differ
between versions of Python and PyTorch.
"""

import dataclasses
import dis
import enum
import importlib
import inspect
import sys
import typing
from inspect import Parameter

OURS = ("plait", "llm_datadist")
PROTOCOLS = ("__enter__", "__dlpack__")

# llm_datadist makes these itself, from private objects.
HANDED_OUT = {"Cache", "CacheManager", "CacheTask", "KvCache", "KvCacheManager"}


def is_public(dotted_name):
    return not any(part.startswith("_") for part in dotted_name.split("."))


def public_modules(folder):
    paths = (path.relative_to(folder).with_suffix("") for path in folder.rglob("*.py"))
    names = (".".join(path.parts).removesuffix(".__init__") for path in paths)
    return [importlib.import_module(name) for name in sorted(filter(is_public, names))]


def _package(value):
    return value.__module__.partition(".")[0]


def _own_classes(cls):
    return [each for each in cls.__mro__ if _package(each) in OURS]


def _shown(value):
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if hasattr(value, "_field_defaults") and value == tuple(value._field_defaults.values()):
        return f"{type(value).__name__}()"
    return repr(value)


class _Verbatim(str):
    __repr__ = str.__str__


def _signature(function, skip=0):
    """`**options: Unpack[...]` is spelled out."""
    parameters = []
    for each in list(inspect.signature(function).parameters.values())[skip:]:
        if typing.get_origin(each.annotation) is typing.Unpack:
            keys = sorted(typing.get_args(each.annotation)[0].__optional_keys__)
            parameters += (Parameter(k, each.KEYWORD_ONLY, default=_Verbatim("...")) for k in keys)
        else:
            default = each.empty if each.default is each.empty else _Verbatim(_shown(each.default))
            parameters.append(Parameter(each.name, each.kind, default=default))
    return str(inspect.Signature(parameters))


def members(cls):
    """What the class defines, and its bases in our packages."""
    found = {}
    for each in reversed(_own_classes(cls)):
        found |= {name: value for name, value in vars(each).items() if is_public(name)}
    return found


def _attributes(cls):
    """The names that are annotated, or that a constructor sets."""
    for each in _own_classes(cls):
        yield from inspect.get_annotations(each)
        if inspect.isfunction(constructor := vars(each).get("__init__")):
            steps = dis.get_instructions(constructor)
            yield from (step.argval for step in steps if step.opname == "STORE_ATTR")


def _constructor(cls):
    is_report = dataclasses.is_dataclass(cls)
    is_handed_out = _package(cls) == "llm_datadist" and cls.__name__ in HANDED_OUT
    if is_report or is_handed_out or issubclass(cls, enum.Enum):
        return None
    for each in _own_classes(cls):
        for method in ("__init__", "__new__"):
            if method in vars(each) and inspect.isfunction(function := getattr(each, method)):
                return None if each.__name__ == "NoConstructor" else function
    return None


def _is_worth_promising(base):
    if _package(base) in OURS:
        return _home(base) is not None
    return base is not object and _package(base) not in ("abc", "typing")


def _class_facts(name, cls):
    yield name, "class"
    if constructor := _constructor(cls):
        yield f"{name}()", _signature(constructor, skip=1)
    for base in {base for each in _own_classes(cls) for base in each.__bases__}:
        if _is_worth_promising(base):
            yield f"{name} is a {_package(base)}.{base.__name__}", ""
    for attribute in filter(is_public, _attributes(cls)):
        yield f"{name}.{attribute}", "attribute"
    for protocol in PROTOCOLS:
        if hasattr(cls, protocol):
            yield f"{name} has {protocol}", ""
    for member, value in members(cls).items():
        if inspect.isfunction(value):
            yield f"{name}.{member}", _signature(value, skip=1)
        elif isinstance(value, classmethod | staticmethod):
            yield f"{name}.{member}", _signature(getattr(cls, member))
            yield f"{name}.{member} needs no instance", ""
        else:
            yield f"{name}.{member}", "attribute"
        if isinstance(value, property) and value.fset:
            yield f"{name}.{member} can be set", ""
    if issubclass(cls, enum.Enum):
        yield from ((f"{name}.{key}", str(each.value)) for key, each in cls.__members__.items())


def _home(value):
    """The public name under which a class or function is recorded in full, if it has one."""
    exported = getattr(sys.modules[value.__module__], "__all__", ())
    if is_public(value.__module__) and value.__name__ in exported:
        return f"{value.__module__}.{value.__name__}"
    return None


def _facts(name, value):
    if inspect.ismodule(value):
        yield name, "module"
    elif not callable(value):
        yield name, _shown(value)
    elif _home(value) not in (None, name):
        yield name, _home(value)
    elif inspect.isclass(value):
        yield from _class_facts(name, value)
    else:
        yield name, _signature(value)


def python_facts(modules):
    facts = {}
    for module in modules:
        facts[module.__name__] = "module"
        if hasattr(module, "__version__"):
            facts[f"{module.__name__}.__version__"] = "attribute"
        for name in module.__all__:
            facts.update(_facts(f"{module.__name__}.{name}", getattr(module, name)))
    return {f"python {name}": value for name, value in facts.items()}
