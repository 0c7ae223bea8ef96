"""Pack all that a worker needs for one configuration, so that it never reads the driver's disk."""

import contextlib
import copy
import functools
import hashlib
import inspect
import json
import os
import sys
import sysconfig
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import cloudpickle

from rpent_nb._util import files, plugins
from rpent_nb._util.sanitize import replace_surrogates
from rpent_nb._util.user_code.identity import CodeIdentity
from rpent_nb._util.user_code.loader import user_modules
from rpent_nb._util.user_code.sources import SourceSnapshot
from rpent_nb._util.versions import versions
from rpent_nb.config import preflight
from rpent_nb.config.fields.pyrua import guide_files
from rpent_nb.config.options import CATALOG, Options
from rpent_nb.config.types import function_name
from rpent_nb.env.registry import register_robot, robot_registry
from rpent_nb.env.robot import Robot
from rpent_nb.env.scene_inputs import WatchesInputs
from rpent_nb.errors import UsageError, format_error
from rpent_nb.memory.keywords import with_memory
from rpent_nb.memory.snapshot import published_files
from rpent_nb.runner.planner import Planner, configure, find_planner
from rpent_nb.runner.registry import planner_registry, register_planner
from rpent_nb.runner.replay.source import with_replayed_options
from rpent_nb.sweeps.concurrency.needs import EpisodeNeeds
from rpent_nb.sweeps.manifest import Configuration
from rpent_nb.sweeps.rollouts.packed_run import PackedRun
from rpent_nb.tools import user_tools

INPUTS = (
    "bddl",
    "plan",
    "policy",
    "system_prompt_file",
    "user_prompt_file",
    "memory_dir",
    "guides_dir",
    "replay",
)
"""The options that name an input file or folder, whose content is sent to the workers."""

_FOLDERS = ("memory_dir", "guides_dir", "replay")
_PER_EPISODE_OPTIONS = ("robot", "suite", "task", "seed")
_TOOL_PICKLING_ADVICE = "in the tool, and take `robo` or `sim` as a parameter in place of a session"
_MAX_INPUT_BYTES = 2**28


@dataclass(frozen=True, repr=False)
class WorkerConfig:
    """The options, files and code that a worker needs to run one configuration.

    It holds API keys, so it is sent to workers and never saved or printed.

    Attributes:
        keywords: The options, including those that environment variables set.
        variables: The environment variables in which the planner looks for its key and address.
        inputs: For each option of `INPUTS` and a CSV of `instructions`, its files' contents by
            relative path.
        sources: The user's source files as they were at the start, which the worker imports in
            place of those on its disk. They are by reference, or by the name of an object's module.
        code: The robot's and the planner's factories, pickled.
        functions: The options that may hold a user's code, pickled: the VLA, the set-up function,
            the user-defined tools, and the options that the robot and the planner declare. An
            option in `keywords` is not here.
        secrets: The keys in the options, for `redact`.
        needs: What the driver must know to place its episodes.
        record: The configuration as `sweep.json` records it, without secrets.
        source: For rollouts, the run that they are forked from.
    """

    keywords: dict[str, Any]
    variables: dict[str, str]
    inputs: dict[str, dict[str, bytes]]
    sources: dict[str, SourceSnapshot]
    code: bytes
    functions: bytes
    secrets: list[str]
    needs: EpisodeNeeds
    record: Configuration = field(compare=False)
    source: PackedRun | None = None

    @classmethod
    def of(cls, keywords: Mapping[str, Any], *, remote: bool) -> Self:
        """Read a configuration's files and code now, so that a later edit can't change the sweep.

        Args:
            keywords: The configuration's options.
            remote: Whether workers run on other machines, which need the user's code sent by value.

        Raises:
            UsageError: If an option is invalid, a file is unreadable or too large, or an object
                can't be pickled.
        """
        keywords = with_memory(with_replayed_options(keywords))
        planner, name = find_planner(keywords)
        options = configure(planner, {**keywords, "planner": name})
        if options.policy_mode == "generate":
            raise UsageError("A sweep runs programs, and generates none. Give --policy FILE.")
        endpoint = planner.access(options)
        given = {name: getattr(options, name) for name in options.model_fields_set}
        given.setdefault("planner_timeout_s", options.planner_timeout_s)
        given.setdefault("rate_limit_wait_s", options.planner_timeout_s)
        if endpoint.model and planner.uses("model"):
            given.setdefault("model", endpoint.model)
        options = Options.build(**given)

        paths = {name: path for name in INPUTS if (path := getattr(options, name))}
        if isinstance(options.instructions, Path):
            paths["instructions"] = options.instructions
        if options.memory_dir and options.memory_access == "write":
            if remote and not options.explore:  # An attempt is sent its own copy.
                raise UsageError("Ray's nodes share no disk, so --memory-access must be read.")
            del paths["memory_dir"]
        preflight.check_requirements(options)
        inputs = {name: _read_input(name, path) for name, path in paths.items()}
        wanted = keywords.get("planner", name)
        robot = robot_registry.factory(options.robot)
        planner_factory = (
            planner_registry.factory(name) if isinstance(wanted, str) else _factory(wanted)
        )
        _warn_of_customizations(robot())
        hashes = {name: _digest(name, content) for name, content in inputs.items()}
        if source := _planner_source(planner):
            hashes["planner"] = files.digest(replace_surrogates(source))
        vla = None if options.vla is None else preflight.vla_function(options.vla)
        if vla is not None:
            hashes["vla"] = files.digest(replace_surrogates(_function_source(vla)))
        if isinstance(options.vla, str) and not remote:
            vla = None  # Each worker imports it, and so loads its model once.
        else:
            given.pop("vla", None)
        setup = None if options.setup is None else preflight.setup_function(options.setup)
        if setup is not None:
            hashes["setup"] = files.digest(replace_surrogates(_function_source(setup)))
        if isinstance(options.setup, str) and not remote:
            setup = None
        else:
            given.pop("setup", None)
        if options.tools:
            hashes["tools"] = files.digest(replace_surrogates(_tools_source(options.tools)))
        given.pop("tools", None)
        tools = user_tools.functions(options.tools) if remote else options.tools
        identities = {
            "tools": user_tools.identity(options.tools),
            "vla": _identity(options.vla),
            "setup": _identity(options.setup),
            "planner": CodeIdentity(planner, planner_factory),
            "robot": CodeIdentity(robot),
        }
        names = filter(None, (endpoint.key_variable, endpoint.url_variable, options.api_key_env))
        recorded = options.recordable()
        record = Configuration(
            options={k: v for k, v in recorded.items() if k not in _PER_EPISODE_OPTIONS},
            hashes=hashes,
            code={name: files.digest(one.text) for name, one in identities.items() if one.text},
            modules={
                name: found for name, one in identities.items() if (found := one.fingerprints)
            },
            versions=versions(("rpent-nb", *robot().packages, *planner.packages)),
        )
        declared = _declared_by_chosen_plugins(given, options)
        given = {name: value for name, value in given.items() if CATALOG.is_always_known(name)}
        groups = (CATALOG[name].group for name in declared)
        user_code = (
            *filter(None, groups),
            type(planner),
            planner_factory,
            robot,
            getattr(vla, "func", vla),
            getattr(setup, "func", setup),
            *filter(callable, tools),
        )
        with _by_value(*user_code) if remote else contextlib.nullcontext():
            code = _pickled((robot, planner_factory), f"The planner {name}", "in its run method")
            _pickled(vla, f"The VLA {function_name(vla)}", "when it is first called")
            _pickled(setup, f"The set-up function {function_name(setup)}", "inside it")
            for tool in tools:
                _pickled(tool, f"The tool {function_name(tool)}", _TOOL_PICKLING_ADVICE)
            functions = cloudpickle.dumps({"vla": vla, "setup": setup, "tools": tools, **declared})
        sent_objects = CodeIdentity(vla, setup, *filter(callable, (*tools, *declared.values())))
        sources = {
            reference: snapshot
            for identity in (sent_objects, *identities.values())
            for reference, snapshot in identity.snapshots.items()
        }
        variables = {name: os.environ[name] for name in names if os.environ.get(name)}
        needs = EpisodeNeeds.of(robot(), planner, options, [sorted(sources), record.modules])
        return cls(
            given, variables, inputs, sources, code, functions, options.secrets, needs, record
        )

    def unpack(self, folder: Path) -> dict[str, Any]:
        """Set up a worker for an episode, and return the run's keywords.

        This sets environment variables, registers the robot and the planner, and writes the input
        files under `folder`.
        """
        os.environ.update(self.variables)
        user_modules.freeze(self.sources)
        self.register()
        keywords: dict[str, Any] = {**cloudpickle.loads(self.functions), **self.keywords}
        user_tools.functions(keywords["tools"])  # Their modules may register a task's objects.
        for name, contents in self.inputs.items():
            root = folder / name
            if not root.exists():
                root.mkdir(parents=True)
                for path, content in contents.items():
                    (root / path).parent.mkdir(parents=True, exist_ok=True)
                    (root / path).write_bytes(content)
            keywords[name] = root if name in _FOLDERS else root / keywords[name].name
        return keywords

    def register(self) -> None:
        """Register fresh copies of the robot and the planner under their names, for one episode."""
        robot, planner = cloudpickle.loads(self.code)
        register_robot(self.keywords["robot"], robot)
        register_planner(self.keywords["planner"], planner)


def _warn_of_customizations(robot: Robot) -> None:
    if isinstance(robot, WatchesInputs) and (names := robot.customizations()):
        warnings.warn(
            f"A sweep's workers don't get this process's changes to {', '.join(names)}, unless a "
            "module in --tools makes them when it is imported.",
            stacklevel=1,
        )


def _declared_by_chosen_plugins(given: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """Return the given options that a worker knows only once it has this robot and planner."""
    specs = CATALOG.options_of("robot", options.robot)
    specs += CATALOG.options_of("planner", options.planner)
    names = (spec.name for spec in specs if not CATALOG.is_always_known(spec.name))
    return {name: given[name] for name in names if name in given}


def _pickled(thing: object, what: str, where: str) -> bytes:
    """Pickle an object, or raise a `UsageError` that names `what` and says `where` to make it."""
    try:
        return cloudpickle.dumps(thing)
    except Exception as error:  # Pickling a user's object may raise anything.
        message = f"{what} can't be sent to a worker: {format_error(error)}"
        raise UsageError(f"{message}. Make such things {where}.") from error


def _read_input(name: str, path: Path) -> dict[str, bytes]:
    """Return the contents of an option's file, or of the files that a run uses in its folder."""
    if not path.is_dir():
        real = path.resolve()  # The user named it, so it may be a link.
        return {path.name: files.read_files(real.parent, [real], _MAX_INPUT_BYTES)[real.name]}
    list_files = {"memory_dir": published_files, "guides_dir": guide_files}.get(
        name, files.files_in
    )
    return files.read_files(path, list_files(path), _MAX_INPUT_BYTES)


def _digest(name: str, contents: Mapping[str, bytes]) -> str:
    """Hash an input. File names count only in a memory folder, so other inputs may be renamed."""
    sums = {path: hashlib.sha256(content).hexdigest() for path, content in contents.items()}
    return files.digest(json.dumps(sorted(sums.items() if name == "memory_dir" else sums.values())))


def _factory(planner: Planner | type[Planner]) -> Callable[[], Planner]:
    return planner if isinstance(planner, type) else functools.partial(copy.copy, planner)


def _identity(function: Any) -> CodeIdentity:
    return CodeIdentity(plugins.module_of(function) if isinstance(function, str) else function)


def _tools_source(sources: list[Any]) -> str:
    """Return each tool's name and flag, with the source of its file or else of its function."""
    parts = []
    for tool in user_tools.find(sources).values():
        function = tool.function
        file = inspect.unwrap(function).__globals__.get("__file__")
        try:
            if file and function.__module__ != "__main__":
                source = "".join(inspect.findsource(inspect.unwrap(function))[0])
            else:
                source = inspect.getsource(function)
        except (OSError, TypeError):
            source = function_name(function)
        parts.append(f"{tool.name} {tool.privileged}\n{source}")
    return "\n".join(sorted(parts))


def _planner_source(planner: Planner) -> str:
    """Return the methods' source and plain public attributes of a user's planner, for hashing."""
    classes = [
        k for k in type(planner).__mro__ if issubclass(k, Planner) and _is_user_module(k.__module__)
    ]
    parts = []
    for holder in (*classes, planner) if classes else ():
        for name, value in sorted(vars(holder).items()):
            if inspect.isfunction(value):
                with contextlib.suppress(OSError):
                    parts.append(inspect.getsource(value))
            elif isinstance(value, str | int | float) and not name.startswith("_"):
                parts.append(f"{name} = {value!r}")
    return "\n".join(parts)


def _function_source(given: Callable[..., Any]) -> str:
    """Return the source code of a user's function, or its name if the source can't be read."""
    function = getattr(given, "func", given)
    with contextlib.suppress(OSError, TypeError):
        return inspect.getsource(function if inspect.isroutine(function) else type(function))
    return function_name(given)


def _is_user_module(module: str) -> bool:
    """Return whether a module is the user's, and so is not installed on other machines."""
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    installed = "site-packages" in file.parts or file.is_relative_to(sysconfig.get_path("stdlib"))
    return not installed and module.partition(".")[0] != "rpent_nb"


@contextlib.contextmanager
def _by_value(*objects: Any) -> Iterator[None]:
    """Make cloudpickle send the code of these objects' user modules, and not just their names."""
    module_names = (getattr(thing, "__module__", None) or "__main__" for thing in objects)
    names = set(filter(_is_user_module, module_names)) - {"__main__"}
    modules: list[ModuleType] = [sys.modules[name] for name in names if name in sys.modules]
    with contextlib.ExitStack() as stack:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield
