"""Loads a function from one of the user's Python files, and fingerprints that code.

A run pins the digests when it starts. Code that no longer has them is refused, and code that has
been loaded is kept in memory, so an edit can't end up under the old fingerprint.
"""

import ast
import contextlib
import hashlib
import importlib.abc
import importlib.machinery
import importlib.util
import linecache
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from pipeline_runtime.errors import SpecError

Code = dict[str, dict[str, str]]  # `code_digests`, by the path that the spec gives

_pins: ContextVar[Code] = ContextVar("pins")


def pins() -> Code:
    return _pins.get({})


@contextlib.contextmanager
def pinned(code: Code) -> Iterator[None]:
    token = _pins.set(code)
    try:
        yield
    finally:
        _pins.reset(token)


def _source(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise SpecError(f"Can't read {path}: {error.strerror}. Check `file` in the spec.") from None


def _neighbours(path: str, root: str) -> list[str]:
    """The Python files below `root` that the file at `path` imports."""
    try:
        tree = ast.parse(_source(path), path)
    except SyntaxError as error:
        raise SpecError(f"{path}, line {error.lineno}: {error.msg}.") from None
    stems = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            stems += [(root, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = os.path.join(path, *[".."] * node.level) if node.level else root
            stems += [(start, f"{node.module or ''}.{alias.name}") for alias in node.names]
    found = []
    for start, dotted in stems:
        stem = os.path.normpath(start)
        for part in filter(None, dotted.split(".")):
            stem = os.path.join(stem, part)
            found += [p for p in (f"{stem}.py", f"{stem}/__init__.py") if os.path.isfile(p)]
    return found


def code_digests(path: str) -> dict[str, str]:
    """SHA-256 of the file, and of each file beside it that it imports, by relative name."""
    if path in pins():
        return pins()[path]
    root, digests, pending = os.path.dirname(path), {}, [path]
    while pending:
        file = pending.pop()
        name = os.path.relpath(file, root)
        if name not in digests:
            digests[name] = hashlib.sha256(_source(file)).hexdigest()
            pending += _neighbours(file, root)
    return digests


def describe_failure(error: BaseException, path: str) -> str:
    """An exception from the user's code, with the line of their file where it arose."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
    place = f"{path}, line {frames[-1].lineno}" if frames else path
    return f"{place}: {type(error).__name__}: {error}"


class _Snapshot(importlib.abc.Loader):
    """Imports the user's files as they were read, even from inside a function, hours later."""

    def __init__(self, path: str) -> None:
        self.folder, self.sources = os.path.dirname(path), dict[str, bytes]()
        for name, sha256 in code_digests(path).items():
            file = os.path.normpath(os.path.join(self.folder, name))
            source = self.sources[file] = _source(file)
            if hashlib.sha256(source).hexdigest() != sha256:
                raise SpecError(
                    f"{file} has changed since this run started. Start the run again (in Airflow, "
                    "clear it from `wait`). Finished work is kept."
                )
            # AutoGraph and tracebacks read a function's text from here.
            lines = importlib.util.decode_source(source).splitlines(keepends=True)
            linecache.cache[file] = (len(source), None, lines, file)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        found = importlib.machinery.PathFinder.find_spec(name, path, target)
        if found and found.origin in self.sources:
            found.loader = self
        return found

    def exec_module(self, module: Any) -> None:
        exec(compile(self.sources[module.__file__], module.__file__, "exec"), module.__dict__)

    def install(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), self)
        sys.path.append(self.folder)  # last, so that the user's files shadow nothing
        importlib.invalidate_caches()

    def uninstall(self) -> None:
        """A child outlives a run, and must not give the next one modules that were edited since."""
        sys.meta_path.remove(self)
        for name, module in list(sys.modules.items()):
            if getattr(module, "__dict__", {}).get("__file__") in self.sources:
                del sys.modules[name]
        if sys.path[-1] == self.folder:
            sys.path.pop()


def load_function(path: str, function: str) -> Callable[..., Any]:
    """Run the file, and return one of its functions."""
    for earlier in [each for each in sys.meta_path if isinstance(each, _Snapshot)]:
        earlier.uninstall()
    snapshot = _Snapshot(path)
    snapshot.install()
    sys.dont_write_bytecode = True
    name = f"headrace_user_{hashlib.sha256(path.encode()).hexdigest()[:12]}"
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
    module.__file__ = path
    sys.modules[name] = module
    try:
        snapshot.exec_module(module)
    except Exception as error:
        raise SpecError(describe_failure(error, path)) from None
    found = getattr(module, function, None)
    if not callable(found):
        raise SpecError(f"{path} has no function `{function}`. Check `function` in the spec.")
    return found
