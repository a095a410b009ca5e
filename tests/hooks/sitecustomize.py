"""Runs at the start of every Python process that a test starts, Ray's workers among them.

It logs Ray's deprecation warnings, which a worker would never show, and runs a test's own hook, if there is one.
"""

import importlib.machinery
import os
import sys
import time
import warnings
from pathlib import Path

# Ray 2.61 raises these against its own code, whatever its caller does.
RAYS_OWN = ("`use_push_based_shuffle`", "`use_polars`", "`use_arrow_tensor_v2`", "Use get_actor_id() instead")
plain_warn = warnings.warn


def logging_warn(message, category=None, stacklevel=1, *rest, **options):
    kind = type(message) if isinstance(message, Warning) else category or UserWarning
    is_deprecation = issubclass(kind, DeprecationWarning | FutureWarning) or "deprecated" in str(message)
    is_deprecation &= not any(words in str(message) for words in RAYS_OWN)
    if is_deprecation and sys._getframe(1).f_globals.get("__name__", "").partition(".")[0] == "ray":
        with open(os.environ["RAYGLEASON_TEST_DEPRECATIONS"], "a") as log:
            print(kind.__name__, " ".join(str(message).split()), file=log)
    plain_warn(message, category, stacklevel + 1, *rest, **options)


def before(target):
    """Call the decorated function before each call of `module:function` or `module:Class.method`."""
    module_name, _, path = target.partition(":")

    def patch(module, hook):
        *owners, name = path.split(".")
        owner = getattr(module, owners[0]) if owners else module
        original = getattr(owner, name)
        setattr(owner, name, lambda *args, **kwargs: (hook(*args, **kwargs), original(*args, **kwargs))[1])

    return lambda hook: on_import(module_name)(lambda module: patch(module, hook))


def on_import(module_name):
    return HOOKS.setdefault(module_name, []).append


def wait_for(condition):
    while not condition():
        time.sleep(0.05)


class Finder:
    def find_spec(self, name, path, target=None):
        if name in HOOKS and (spec := importlib.machinery.PathFinder.find_spec(name, path)):
            run = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (run(module), [hook(module) for hook in HOOKS[name]])
            return spec


HOOKS = {}
if "RAYGLEASON_TEST_DEPRECATIONS" in os.environ:
    warnings.warn = logging_warn
if hook_file := os.environ.get("RAYGLEASON_TEST_HOOK"):
    HERE = Path(hook_file).parent
    sys.meta_path.insert(0, Finder())
    exec(Path(hook_file).read_text())
