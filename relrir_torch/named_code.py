"""Classes and functions that configurations and stored files refer to by name.

A *spec* is plain data in which a dictionary with the key `_target_` stands for a call, as in Hydra. What a user
types is trusted, so `import_object` imports it. A stored file is not, so `find_object` imports nothing.
"""

import dataclasses
import importlib
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import torch

from relrir_torch.errors import InputError, require
from relrir_torch.storage.sources import PACKAGE, library_version

_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())


def is_built_in(code: Any) -> bool:
    """Whether a class or function is this package's."""
    return code.__module__.partition(".")[0] == PACKAGE


def is_library(module: str) -> bool:
    """Whether an imported module is part of Python, of this package or of an installed one."""
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return file.startswith(_LIBRARY_FOLDERS) or library_version(package) is not None


def module_name(code: Any) -> str:
    """The module of a class or function. A script goes by the name under which it could be imported."""
    return _script_name() if code.__module__ in ("__main__", "__mp_main__") else code.__module__


def _script_name() -> str:
    file = getattr(sys.modules["__main__"], "__file__", None)
    return Path(file).stem if file else "__main__"


def dotted_name(code: Any) -> str:
    """`module.name` of a class or function."""
    module = module_name(code)
    # A built-in one goes by the package that exports it, so that stored files outlive a move of its own file.
    package = module.rpartition(".")[0]
    is_exported = is_built_in(code) and code.__qualname__ in getattr(sys.modules.get(package), "__all__", ())
    return f"{package if is_exported else module}.{code.__qualname__}"


def import_modules(names: Sequence[str]) -> list[str]:
    """Import modules that the user has named, or their `.py` files. Returns the modules' names."""
    modules = []
    for name in names:
        folder, module = (Path(name).expanduser().parent, Path(name).stem) if name.endswith(".py") else (Path(), name)
        _also_search(folder)
        try:
            modules.append(importlib.import_module(module).__name__)
        except (ImportError, TypeError, ValueError) as error:
            raise InputError(f"{name} cannot be imported: {error}") from error
    return modules


def _also_search(folder: Path) -> None:
    """It goes last, so that a stray file there cannot take the place of a library."""
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))
    importlib.invalidate_caches()


def import_object(name: str) -> Any:
    """What a dotted name that the user has typed stands for. Its module may be in the current folder."""
    if name.partition(".")[0] != PACKAGE:
        _also_search(Path())
    try:
        # `pkgutil.resolve_name` would hide why a submodule fails to import.
        first, *rest = name.split(".")
        found = importlib.import_module(first)
        for part in rest:
            is_submodule = hasattr(found, "__path__") and not hasattr(found, part)
            found = importlib.import_module(f"{found.__name__}.{part}") if is_submodule else getattr(found, part)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{name} cannot be imported: {error}{_shadowing(name)}") from error
    return found


def _shadowing(name: str) -> str:
    """A remark if an installed module has the name of one in the current folder, and was taken in its place."""
    package = name.partition(".")[0]
    is_here = Path(f"{package}.py").is_file() or Path(package).is_dir()
    if package == PACKAGE or not (is_here and package in sys.modules and is_library(package)):
        return ""
    return f". An installed module is called {package} too: rename yours, or set PYTHONPATH=."


def _not_imported(name: str, module: str) -> InputError:
    return InputError(
        f"it needs {name} from the module {module}, and opening a file never imports code. If you trust that module, "
        f"add --import {module}; under Hydra, add imports=[{module}]; in Python, import it first"
    )


def find_object(name: str, kinds: type | tuple[type, ...] = (), imports: Sequence[str] = ()) -> Any:
    """What a dotted name in a stored file stands for, among the modules that are already imported.

    A file could name any function of a loaded library, such as one that runs a command. So the name must be a
    subclass of `kinds`, or belong to the user's own code: a module that is not installed, or one of `imports`.
    """
    parts = name.split(".")
    if parts[0] == PACKAGE:
        found = import_object(name)
    else:
        modules = {_script_name(): sys.modules["__main__"], **sys.modules}
        depth = next((n for n in range(len(parts) - 1, 0, -1) if modules.get(".".join(parts[:n]))), 0)
        found = modules[".".join(parts[:depth])] if depth else None
        for part in parts[depth:]:
            found = getattr(found, "__dict__", {}).get(part)  # getattr could make a lazy package import more
        if found is None:
            module = ".".join(parts[:-1])
            require(module not in modules, f"it needs {name}, which the module {module} does not define")
            raise _not_imported(name, module)
    if isinstance(found, type) and issubclass(found, kinds):
        return found
    home = getattr(found, "__module__", None) or "builtins"
    is_named = any(home == module or home.startswith(f"{module}.") for module in imports)
    is_own = home in sys.modules and not (is_library(name) or is_library(home))
    require(
        callable(found) and (is_named or is_own),
        f"it would call {name}, which belongs to a library. If you trust the file, add --import {home}",
    )
    return found


def find_subclass[Base](base: type[Base], name: str, module: str | None) -> type[Base]:
    """The subclass of `base` that a stored file names. Without a `module`, this package's own comes first."""
    candidates = [kind for kind in _subclasses(base) if kind.__name__ == name]
    if module:
        candidates = [kind for kind in candidates if module in (module_name(kind), kind.__module__)]
        if not candidates:
            raise _not_imported(name, module)
    require(candidates, f"it needs the class {name}: import the module that defines it first, as with --import MODULE")
    # A notebook that runs a cell twice leaves two classes of one name, and means the later.
    return next(filter(is_built_in, candidates), candidates[-1])


def _subclasses[Base](base: type[Base]) -> Iterator[type[Base]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _subclasses(kind)


def with_targets(spec: Any, locate: Callable[[Any], Any]) -> Any:
    """A spec with each `_target_` replaced by `locate(target)`."""
    if isinstance(spec, Mapping):
        return {key: locate(item) if key == "_target_" else with_targets(item, locate) for key, item in spec.items()}
    if type(spec) in (list, tuple):
        return type(spec)(with_targets(item, locate) for item in spec)
    return spec


def imported(spec: Any) -> Any:
    """A spec that the user has typed, with classes and functions in place of their names."""
    return with_targets(spec, lambda target: import_object(target) if isinstance(target, str) else target)


def instantiate(spec: Any) -> Any:
    """Make the calls of an `imported` spec, the innermost first. `_args_` holds positional arguments."""
    if type(spec) in (list, tuple):
        return type(spec)(map(instantiate, spec))
    if not isinstance(spec, Mapping):
        return spec
    arguments = {key: instantiate(item) for key, item in spec.items() if key != "_target_"}
    if "_target_" not in spec:
        return arguments
    try:
        return spec["_target_"](*arguments.pop("_args_", ()), **arguments)
    except TypeError as error:
        raise InputError(f"{dotted_name(spec['_target_'])} cannot be built from its settings: {error}") from error


def settings_of(instance: Any) -> dict[str, Any]:
    """The arguments that make a dataclass like this one."""
    fields = (each.name for each in dataclasses.fields(instance) if each.init and not each.name.startswith("_"))
    return {name: getattr(instance, name) for name in fields}


def to_json(value: Any, convert: Callable[[Any], Any] = lambda value: value) -> Any:
    """Settings in a form that JSON holds, and that `from_json` reads back.

    `convert` sees each value first, the outermost first. It can turn an object into settings.
    """
    value = convert(value)
    if isinstance(value, Mapping):
        named = {"_target_": dotted_name(value["_target_"])} if callable(value.get("_target_")) else {}
        return {key: to_json(item, convert) for key, item in {**value, **named}.items()}
    if isinstance(value, list | tuple):
        return [to_json(item, convert) for item in value]
    if isinstance(value, PurePath):
        return {"_path_": os.path.abspath(os.path.expanduser(value))}
    if isinstance(value, torch.Tensor):
        return {"_tensor_": to_json(value.detach().cpu().numpy())}
    if isinstance(value, np.ndarray):
        return {"_array_": value.tolist(), "dtype": value.dtype.name}
    value = value.item() if isinstance(value, np.generic) else value
    require(
        value is None or isinstance(value, str | int | float),
        f"a setting of type {type(value).__name__} cannot be saved: use numbers, text, paths, arrays or lists of them",
    )
    return value


def from_json(value: Any, sequence: type = tuple, restore: Callable[[dict], Any] = lambda settings: settings) -> Any:
    """Undo `to_json`. Targets stay names. Lists become tuples, as dataclasses hold them, except inside a spec.

    `restore` sees each dictionary last, the innermost first. It can turn settings back into an object.
    """
    if isinstance(value, list):
        return sequence(from_json(item, sequence, restore) for item in value)
    if not isinstance(value, dict):
        return value
    if "_path_" in value:
        return Path(value["_path_"])
    if "_tensor_" in value:
        return torch.from_numpy(from_json(value["_tensor_"]))
    if "_array_" in value:
        return np.array(value["_array_"], value["dtype"])
    sequence = list if "_target_" in value else sequence
    return restore({key: from_json(item, sequence, restore) for key, item in value.items()})
