"""All that a worker needs for one configuration, with nothing left on the driver's disk."""

import contextlib
import copy
import functools
import hashlib
import inspect
import json
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import cloudpickle

from rpent_nb._util import files
from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb._util.versions import versions
from rpent_nb.config import preflight
from rpent_nb.config.options import CATALOG, Options
from rpent_nb.config.types import function_name
from rpent_nb.env.registry import register_robot, robot_registry
from rpent_nb.errors import UsageError, format_error
from rpent_nb.runner.planner import Planner, configure, find_planner
from rpent_nb.runner.registry import planner_registry, register_planner
from rpent_nb.runner.replay.source import with_replayed_options
from rpent_nb.sweeps.manifest import Configuration
from rpent_nb.tools import user_tools

INPUTS = (
    "bddl",
    "plan",
    "policy",
    "system_prompt_file",
    "user_prompt_file",
    "memory_dir",
    "replay",
)
"""The options that name something to read."""

_FOLDERS = ("memory_dir", "replay")
_OF_AN_ENTRY = ("robot", "suite", "task", "seed")
_IN_A_TOOL = "in the tool, and take `robo` or `sim` as a parameter in place of a session"
_MAX_INPUT_BYTES = 2**28


@dataclass(frozen=True, repr=False)
class WorkerConfig:
    """It holds keys, so it goes to workers and nowhere else.

    Attributes:
        keywords: The options, with those that variables set.
        variables: Those in which the planner looks for its key and its address.
        inputs: The files of each of `INPUTS`, by their paths from its folder.
        code: The robot's and the planner's factories, pickled.
        functions: The options that may hold a user's code, pickled: functions, and the options that
            the robot and the planner declare. Those that `keywords` name are not here.
        secrets: The keys in the options, for `redact`.
    """

    keywords: dict[str, Any]
    variables: dict[str, str]
    inputs: dict[str, dict[str, bytes]]
    code: bytes
    functions: bytes
    secrets: list[str]
    record: Configuration = field(compare=False)

    @classmethod
    def of(cls, keywords: Mapping[str, Any], *, remote: bool) -> Self:
        """Read everything now, so that a later edit can't change a sweep halfway."""
        keywords = with_replayed_options(keywords)
        planner, name = find_planner(keywords)
        options = configure(planner, {**keywords, "planner": name})
        if options.policy_mode == "generate":
            raise UsageError("A sweep runs programs, and generates none. Give --policy FILE.")
        access = planner.access(options)
        given = {name: getattr(options, name) for name in options.model_fields_set}
        given.setdefault("planner_timeout_s", options.planner_timeout_s)
        given.setdefault("rate_limit_wait_s", options.planner_timeout_s)
        if access.model and planner.uses("model"):
            given.setdefault("model", access.model)
        options = Options.build(**given)

        paths = {name: path for name in INPUTS if (path := getattr(options, name))}
        if options.memory_dir and options.memory_access == "write":
            if remote:
                raise UsageError("Ray's nodes share no disk, so --memory-access must be read.")
            del paths["memory_dir"]
        preflight.check_requirements(options)
        inputs = {name: _read(path) for name, path in paths.items()}
        wanted, robot = keywords.get("planner", name), robot_registry.factory(options.robot)
        maker = planner_registry.factory(name) if isinstance(wanted, str) else _factory(wanted)
        hashes = {name: _digest(name, content) for name, content in inputs.items()}
        if source := _source(planner):
            hashes["planner"] = files.digest(replace_surrogates(source))
        vla = None if options.vla is None else preflight.vla_function(options.vla)
        if vla is not None:
            hashes["vla"] = files.digest(replace_surrogates(_vla_source(vla)))
        if isinstance(options.vla, str) and not remote:
            vla = None  # Each worker imports it, and so loads its model once.
        else:
            given.pop("vla", None)
        if options.tools:
            hashes["tools"] = files.digest(user_tools.source_text(options.tools))
        given.pop("tools", None)
        tools = user_tools.functions(options.tools) if remote else options.tools
        names = filter(None, (access.key_variable, access.url_variable, options.api_key_env))
        recorded = options.recordable()
        record = Configuration(
            options={k: v for k, v in recorded.items() if k not in _OF_AN_ENTRY},
            hashes=hashes,
            versions=versions(("rpent-nb", *robot().packages, *planner.packages)),
        )
        declared = _declared_by_chosen_plugins(given, options)
        given = {name: value for name, value in given.items() if CATALOG.is_always_known(name)}
        groups = (CATALOG[name].group for name in declared)
        own = (
            *filter(None, groups),
            type(planner),
            maker,
            robot,
            getattr(vla, "func", vla),
            *filter(callable, tools),
        )
        with _by_value(*own) if remote else contextlib.nullcontext():
            code = _pickled((robot, maker), f"The planner {name}", "in its run method")
            _pickled(vla, f"The VLA {function_name(vla)}", "when it is first called")
            for one in tools:
                _pickled(one, f"The tool {function_name(one)}", _IN_A_TOOL)
            sources = [(one, user_tools.code(one)) for one in filter(callable, tools)]
            functions = cloudpickle.dumps(({"vla": vla, "tools": tools, **declared}, sources))
        variables = {name: os.environ[name] for name in names if os.environ.get(name)}
        return cls(given, variables, inputs, code, functions, options.secrets, record)

    def unpack(self, folder: Path) -> dict[str, Any]:
        """In a worker: get ready for an episode, and return its keywords."""
        os.environ.update(self.variables)
        robot, planner = cloudpickle.loads(self.code)  # Anew, so no episode affects the next.
        functions, sources = cloudpickle.loads(self.functions)
        for function, text in sources:
            user_tools.attach_code(function, text)
        keywords: dict[str, Any] = {**functions, **self.keywords}
        register_robot(keywords["robot"], robot)
        register_planner(keywords["planner"], planner)
        for name, contents in self.inputs.items():
            root = folder / name
            if not root.exists():
                root.mkdir(parents=True)
                for path, content in contents.items():
                    (root / path).parent.mkdir(parents=True, exist_ok=True)
                    (root / path).write_bytes(content)
            keywords[name] = root if name in _FOLDERS else root / keywords[name].name
        return keywords


def _declared_by_chosen_plugins(given: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """Return the given options that a worker knows only once it has this robot and planner."""
    specs = CATALOG.options_of("robot", options.robot)
    specs += CATALOG.options_of("planner", options.planner)
    names = (spec.name for spec in specs if not CATALOG.is_always_known(spec.name))
    return {name: given[name] for name in names if name in given}


def _pickled(thing: object, what: str, where: str) -> bytes:
    try:
        return cloudpickle.dumps(thing)
    except Exception as error:  # Whatever a user's object holds may refuse in its own way.
        message = f"{what} can't be sent to a worker: {format_error(error)}"
        raise UsageError(f"{message}. Make such things {where}.") from error


def _read(path: Path) -> dict[str, bytes]:
    root, found, size = path if path.is_dir() else path.parent, {}, 0
    for file in files.files_in(path) if path.is_dir() else [path]:
        try:
            if (size := size + file.stat().st_size) > _MAX_INPUT_BYTES:
                raise UsageError(
                    f"{files.relative_to_cwd(path)} has over {_MAX_INPUT_BYTES:,} bytes."
                )
            # A link that leads out of a memory is out of a planner's reach in a run too.
            if file == path or file.resolve().is_relative_to(root.resolve()):
                found[file.relative_to(root).as_posix()] = file.read_bytes()
        except OSError as error:
            raise UsageError(
                f"Can't read {files.relative_to_cwd(file)}: {error.strerror}."
            ) from error
    return found


def _digest(name: str, contents: Mapping[str, bytes]) -> str:
    sums = {path: hashlib.sha256(content).hexdigest() for path, content in contents.items()}
    return files.digest(json.dumps(sorted(sums.items() if name == "memory_dir" else sums.values())))


def _factory(planner: Planner | type[Planner]) -> Callable[[], Planner]:
    return planner if isinstance(planner, type) else functools.partial(copy.copy, planner)


def _source(planner: Planner) -> str:
    """The methods and the plain public attributes of a user's own planner."""
    kinds = [k for k in type(planner).__mro__ if issubclass(k, Planner) and _is_own(k.__module__)]
    parts = []
    for holder in (*kinds, planner) if kinds else ():
        for name, value in sorted(vars(holder).items()):
            if inspect.isfunction(value):
                with contextlib.suppress(OSError):
                    parts.append(inspect.getsource(value))
            elif isinstance(value, str | int | float) and not name.startswith("_"):
                parts.append(f"{name} = {value!r}")
    return "\n".join(parts)


def _vla_source(vla: Callable[..., Any]) -> str:
    """A policy's code, or its name where that can't be read."""
    function = getattr(vla, "func", vla)
    with contextlib.suppress(OSError, TypeError):
        return inspect.getsource(function if inspect.isroutine(function) else type(function))
    return function_name(vla)


def _is_own(module: str) -> bool:
    """Whether a module is the user's, and so installed on no other machine."""
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    installed = "site-packages" in file.parts or file.is_relative_to(sysconfig.get_path("stdlib"))
    return not installed and module.partition(".")[0] != "rpent_nb"


@contextlib.contextmanager
def _by_value(*things: Any) -> Iterator[None]:
    """Have cloudpickle send the code of the user's modules that these come from, and not a name."""
    homes = (getattr(thing, "__module__", None) or "__main__" for thing in things)
    names = set(filter(_is_own, homes)) - {"__main__"}
    modules: list[ModuleType] = [sys.modules[name] for name in names if name in sys.modules]
    with contextlib.ExitStack() as stack:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield
