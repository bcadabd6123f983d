"""Gives the classes and functions of private modules their public address."""

import sys


def adopt(module_name: str) -> None:
    """Tracebacks, help() and pickles then name the module that exports them."""
    module = sys.modules[module_name]
    for name in module.__all__:
        value = getattr(module, name)
        if callable(value) and value.__module__.rpartition(".")[2].startswith("_"):
            value.__module__ = module_name
