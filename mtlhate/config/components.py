"""Classes that a config names, such as a loss or a callback: `{class_path: ..., init_args: {...}}`, or the path alone.

A path is a built-in's short name, `package.module.Class`, `package.module:Class` or `file.py:Class`.
"""

import hashlib
import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mtlhate.errors import ConfigError, MtlhateError, UntrustedCodeError, suggest
from mtlhate.files import as_path

Component = dict[str, Any]  # with the keys `class_path` and `init_args`

BUILT_IN = {
    "single_label": "mtlhate.tasks.single_label:SingleLabelTask",
    "multilabel": "mtlhate.tasks.multilabel:MultiLabelTask",
    "regression": "mtlhate.tasks.regression:RegressionTask",
    "spans": "mtlhate.tasks.spans:SpanTask",
    "focal": "mtlhate.tasks.losses:FocalLoss",
    "uncertainty": "mtlhate.tasks.weighting:UncertaintyWeighting",
}
FILE_MODULE = "mtlhate_plugin_"  # starts the name of a module that was run from a file


def as_component(given: Any, where: str) -> Component:
    """Return the long form of a component that is given as a path, a class or a mapping."""
    given = dict(given) if isinstance(given, Mapping) else {"class_path": given}
    for key in given.keys() - {"class_path", "init_args"}:
        raise ConfigError(f"Unknown key '{where}.{key}'. A class has a 'class_path', and its arguments in 'init_args'.")
    path, arguments = given.get("class_path"), given.get("init_args") or {}
    if not isinstance(path, str | type) or not isinstance(arguments, Mapping):
        raise ConfigError(
            f"'{where}' must name a class, as in {{class_path: file.py:Class, init_args: {{key: value}}}}."
        )
    return {"class_path": path if isinstance(path, str) else path_of(path), "init_args": dict(arguments)}


def path_of(cls: type) -> str:
    """Return the path under which `import_class` finds a class again."""
    if "<locals>" in cls.__qualname__:
        raise ConfigError(f"Define the class {cls.__name__} outside any function, so that it can be found by its name.")
    if cls.__module__.startswith(FILE_MODULE):
        return f"{inspect.getfile(cls)}:{cls.__qualname__}"
    path = f"{cls.__module__}:{cls.__qualname__}"
    return next((name for name, target in BUILT_IN.items() if target == path), path)


def file_of(path: str) -> Path | None:
    """Return the file of a path such as `file.py:Class`, or None for any other kind of path."""
    file = path.rpartition(":")[0]
    return as_path(file) if file.endswith(".py") else None


def import_class[T](path: str, base: type[T], where: str) -> type[T]:
    """Import the class at `path`, which must be a subclass of `base`. `where` names it in errors."""
    if not re.search(r"[.:]", path) and path not in BUILT_IN:
        fitting = [name for name, target in BUILT_IN.items() if issubclass(resolve_name(target), base)]
        hint = suggest(path, fitting) if fitting else ""
        raise ConfigError(f"Cannot load {where}: '{path}' is unknown. {hint} Name your own class as file.py:Class.")
    try:
        found = _from_file(file, path.rpartition(":")[2]) if (file := file_of(path)) else _from_package(path)
        if not (isinstance(found, type) and issubclass(found, base)):
            raise TypeError(f"it is not a subclass of {base.__name__}")
    except (Exception, SystemExit) as error:  # a plug-in is anybody's code
        raise ConfigError(f"Cannot load {where}: {type(error).__name__}: {error}") from error
    return found


def build[T](component: Component, base: type[T], where: str, *arguments: Any, **keywords: Any) -> T:
    """Create an object of a component's class from its `init_args` and the given arguments."""
    cls = import_class(component["class_path"], base, where)
    try:
        return cls(*arguments, **component["init_args"] | keywords)
    except MtlhateError:
        raise
    except Exception as error:  # a plug-in is anybody's code
        raise ConfigError(f"Cannot create {where}: {type(error).__name__}: {error}") from error


def refuse_code(components: list[Component], origin: object) -> None:
    """Raise unless each component is a built-in or a layer of torch, and so runs nobody else's code."""
    for path in (component["class_path"] for component in components):
        if path not in BUILT_IN and not re.fullmatch(r"torch\.nn(\.modules\.[a-z]+:|\.)[A-Z]\w*", path):
            raise UntrustedCodeError(path, origin)


class _InheritedFiles:
    """Lets a spawned process, which gets its objects pickled, import the files that its parent has run."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        file = os.environ.get(name) if name.startswith(FILE_MODULE) else None
        return importlib.util.spec_from_file_location(name, file) if file else None


sys.meta_path.append(_InheritedFiles())


def _from_package(path: str) -> Any:
    return resolve_name(BUILT_IN.get(path, path))


def _from_file(file: Path, name: str) -> Any:
    """Run a file once for each content that it has, so that its classes stay the same objects and can be pickled."""
    file, source = file.parent.resolve() / file.name, file.read_bytes()  # the hub's cache links to files without .py
    module_name = FILE_MODULE + hashlib.sha256(bytes(file) + source).hexdigest()[:16]
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, file)
        assert spec
        module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
        try:
            exec(compile(source, file, "exec"), vars(module))  # the importer would write __pycache__
        except BaseException:
            del sys.modules[module_name]
            raise
        os.environ[module_name] = str(file)  # for `_InheritedFiles`
    contents = vars(sys.modules[module_name])
    if name not in contents:
        classes = [
            key for key, value in contents.items() if isinstance(value, type) and value.__module__ == module_name
        ]
        raise ImportError(f"{file.name} has no class '{name}'. {suggest(name, classes) if classes else ''}".strip())
    return contents[name]
