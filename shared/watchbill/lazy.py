"""Importing by name, so that a command or a cold start pays only for the code that it runs."""

import importlib
from functools import cache
from typing import Any


@cache
def load(name: str) -> Any:
    """The object at `module:attribute`, where the module is inside this package."""
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(f"watchbill.{module}"), attribute)
