"""A third party's options work by every route that the core's do."""

import inspect
import sys
from typing import Annotated

import pytest
from pydantic import SecretStr

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.cli.parser import flags_in, parse
from rpent_nb.config import OptionGroup, OptionInfo
from rpent_nb.config.option_catalog import REGISTRIES, RESERVED_NAMES
from rpent_nb.config.options import CATALOG, CHECKED_OPTIONS, Options
from rpent_nb.magics.completion import _choices
from rpent_nb.magics.steering import Steering, grammar_of
from rpent_nb.sweeps.spec import SweepSpec
from rpent_nb.testing import StubRobot
from tests.config.acme_plugins import Dice, DiceOptions, Idle, Rig
from tests.env.plugins import registered
from tests.helpers import ROOT, read_json, run_process

DICE = "tests.config.acme_plugins:Dice"
STUB = {"robot": "stub", "suite": "stub_lift", "no_images": True}
RIG = STUB | {"robot": "rig"}


def forget_declarations():
    """Make the catalog that of a new process."""
    vars(CATALOG).clear()
    CATALOG.__init__(Options)


@pytest.fixture(autouse=True)
def _own_plugins(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))  # For workers and other processes.
    for registry in REGISTRIES.values():
        monkeypatch.setattr(registry, "_registered", {})
    rp.register_robot("rig", Rig)
    Rig.loaded.clear()
    forget_declarations()
    yield
    forget_declarations()


def planner_with(group):
    return type("Rival", (Idle,), {"declared_options": group})()


def test_the_core_has_no_vendor_option():
    vendors = ("claude_", "codex_", "openai_")
    assert [name for name in Options.model_fields if name.startswith(vendors)] == []
    assert len([name for name in Options().recordable() if name.startswith(vendors)]) == 12
    assert Options(openai_nudges="5").openai_nudges == 5
    assert Options().codex_bin is None


@pytest.mark.parametrize("planner", [DICE, "dice", "made", Dice, Dice()])
def test_a_planner_gets_its_option_however_it_is_chosen(planner):
    if planner == "dice":
        rp.register_planner("dice", Dice)
    if planner == "made":
        rp.register_planner("made", lambda: Dice())
    with rp.Session(**STUB, planner=planner) as session:
        result = session.run(faces="20")
    assert result.finish_summary == "20 sides"
    assert (result.options["dice_sides"], result.options["dice_colour"]) == (20, "red")


def test_a_variable_gives_the_default(monkeypatch):
    monkeypatch.setenv("DICE_SIDES", "8")
    monkeypatch.setenv("RIG_FRICTION", "0.25")
    with rp.Session(**RIG) as session:
        assert session.run(planner=Dice).finish_summary == "8 sides"
    assert Rig.loaded == [0.25]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"dice_sides": 1}, "dice_sides=1: input should be greater than or equal to 2"),
        ({"dice_side": 3}, "Did you mean dice_sides?"),
        ({"dice_token": ["sk-secret"]}, "dice_token: input should be"),
        ({"rig_gain": 3}, "--rig-gain is an option of another robot, not of stub"),
    ],
)
def test_a_bad_option_is_named(keywords, message):
    with pytest.raises(rp.UsageError) as error:
        rp.Session(**STUB, planner=DICE, **keywords)
    assert message in str(error.value)
    assert "sk-secret" not in str(error.value)


def test_flags_help_and_completion(capsys):
    _, keywords = parse(["--planner", DICE, "--faces", "4", "--no-dice-fair"])
    assert keywords == {"planner": DICE, "dice_sides": "4", "dice_fair": False}
    forget_declarations()
    with pytest.raises(SystemExit):
        main(["run", f"--planner={DICE}", "--help"])
    assert "How many sides the die has. Default: $DICE_SIDES, else 6." in " ".join(
        capsys.readouterr().out.split()
    )
    forget_declarations()
    assert _choices(Steering({}), ["--planner", DICE, "--dice-colour"], "") == ["red", "blue"]


def test_the_connection_check_takes_what_is_declared_for_it():
    assert rp.check_llm(planner=DICE, dice_host="casino").reply == "casino"
    assert {"dice_host", "dice_token", "codex_bin"} <= set(CHECKED_OPTIONS)
    assert "dice_sides" not in set(CHECKED_OPTIONS)


def test_another_planner_ignores_it_with_a_warning():
    rp.register_planner("dice", Dice)
    with rp.Session(**STUB) as session, pytest.warns(UserWarning, match="ignores --dice-sides"):
        result = session.run(planner=Idle, dice_sides=3)
    assert result.options["dice_sides"] == 6


def test_keys_are_neither_recorded_nor_shown():
    secrets = {
        "dice_token": "sk-secret-1",
        "dice_body": {"api_key": "sk-secret-2"},
        "dice_host": "http://me:sk-secret-3@casino",
    }
    with rp.Session(**STUB, planner=Dice, **secrets) as session:
        assert {"sk-secret-1", "sk-secret-2", "sk-secret-3"} <= set(session.options.secrets)
        result = session.run()
    assert "[hidden] was refused" in result.planner_error
    assert "sk-secret" not in (result.output_dir / "result.json").read_text()


def test_forks_and_reopened_runs_inherit_it():
    rp.register_planner("dice", Dice)
    with rp.Session(**STUB) as session:
        session.run(planner="dice", dice_sides=12)
        assert session.fork(0).wait().finish_summary == "12 sides"
    forget_declarations()
    with rp.load(session.output_dir).session(0) as again:
        assert again.run().finish_summary == "12 sides"
        assert "dice_sides" not in again.fork(0, planner=Idle).wait().options


def test_a_path_is_not_taken_from_a_saved_run():
    rp.register_planner("dice", Dice)
    with rp.Session(**RIG, rig_calibration="c.json") as session:
        session.run(planner="dice", dice_table="throws.csv")
    forget_declarations()
    with pytest.warns(UserWarning, match="not taken from a saved run. It had rig_calibration="):
        again = rp.load(session.output_dir).session(0)
    with again, pytest.raises(rp.UsageError, match="It had dice_table="):
        again.run()
    assert again.options.rig_calibration is None


def test_a_robots_episode_options_reach_load_and_are_fixed():
    with rp.Session(**RIG, rig_friction=0.5) as session:
        session.reset(seed=1)
        assert Rig.loaded == [0.5]
        with pytest.raises(rp.UsageError, match="A run can't change rig_friction"):
            session.run(planner=Idle, rig_friction=0.1)
        with pytest.raises(rp.UsageError, match="No episode option 'rig_gain'"):
            session.reset(rig_gain=1)
        session.reset(rig_friction=0.75)
        assert Rig.loaded == [0.5, 0.75]
        assert session.run(planner=Idle, rig_gain=3).options["rig_gain"] == 3
    forget_declarations()
    saved = rp.load(session.output_dir)
    assert saved.task.episode_options["rig_friction"] == 0.75  # For redrawing.
    with saved.session(0, rig_friction="0.750") as again:
        assert (again.options.rig_friction, again.options.rig_gain) == (0.75, 3)
    with pytest.raises(rp.UsageError, match="A reopened run keeps its rig_friction"):
        saved.session(0, rig_friction=0.1)


def test_a_sweep_sends_them_to_its_workers(tmp_path):
    (config := tmp_path / "c.toml").write_text(
        f'dice-sides = 10\n[idle]\nplanner = "tests.config.acme_plugins:Idle"\n'
        f'[dice]\nplanner = "{DICE}"\nrig_friction = 0.5\ndice_body = {{ top = 1 }}\n'
    )
    keywords = RIG | {"tasks": 0, "seeds": 0, "config": config, "workers": 1, "quiet": True}
    rp.sweep(**keywords, output_dir="out")
    dice, idle = map(read_json, sorted((tmp_path / "out").rglob("result.json")))
    assert (dice["finish_summary"], idle["finish_summary"]) == ("10 sides", "idle")
    assert (dice["options"]["rig_friction"], idle["options"]["rig_friction"]) == (0.5, 1)
    with pytest.raises(rp.UsageError, match=r"rig_gain was 2\.0, and is now 5\.0"):
        rp.sweep(**keywords, output_dir="out", rig_gain=5)


def test_a_path_in_a_config_file_is_relative_to_it(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/c.toml").write_text(f'[a]\nplanner = "{DICE}"\ndice_table = "t.csv"\n')
    spec = SweepSpec.of(STUB | {"tasks": 0, "seeds": 0, "config": "sub/c.toml"})
    assert spec.manifest.configs["a"].options["dice_table"] == str(tmp_path / "sub/t.csv")


@pytest.mark.parametrize(
    ("name", "owner"),
    [
        ("seed", "rpent-nb"),
        ("reasoning", "rpent-nb"),
        ("workers", "rpent-nb"),
        ("secrets", "rpent-nb"),
        ("codex_bin", "CodexOptions"),
        ("faces", "DiceOptions"),
    ],
)
def test_a_taken_name_is_an_error_for_that_plugin_only(name, owner):
    class RivalOptions(OptionGroup):
        rival: Annotated[int, OptionInfo(aliases=(name,))] = 0

    Options.given({"planner": Dice})
    with pytest.raises(rp.UsageError, match=f"planner Rival: .* {name} is taken by .*{owner}"):
        rp.check_llm(planner=planner_with(RivalOptions))
    assert "rival" not in CATALOG
    assert Options.build(faces=3).dice_sides == 3


def test_a_group_may_be_extended_or_defined_again():
    for default in (1, 2):

        class MoreOptions(DiceOptions):
            dice_count: int = default

        Options.given({"planner": Dice})
        Options.given({"planner": planner_with(MoreOptions)})
        assert Options().dice_count == default


def test_every_other_flag_and_keyword_is_reserved():
    words = set()
    for parser in grammar_of(Steering({})).commands.values():
        flags = {flag[2:].replace("-", "_") for flag in flags_in(parser)}
        if "robot" in flags or "planner" in flags:
            words |= flags
    for function in (rp.Session.start, rp.Session.fork, rp.SavedRun.session, rp.check_llm):
        parameters = inspect.signature(function).parameters.values()
        words |= {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    assert {word for word in words if not CATALOG.main_name(word)} <= RESERVED_NAMES


def test_installed_plugins_work_beside_a_broken_one(tmp_path):
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        f"[rpent_nb.planners]\ndice = {DICE}\nbroken = no_such_module:Planner\n"
        "[rpent_nb.robots]\nrig = tests.config.acme_plugins:Rig\n"
        "[rpent_nb.planner_options]\nbroken = no_such_module:Options\n"
    )

    def rpent(line):
        path = f"{tmp_path}:{ROOT}"
        return run_process(sys.executable, "-m", "rpent_nb", *line.split(), PYTHONPATH=path)

    assert "--codex-bin" in rpent("--help").stdout
    assert "Did you mean --dice-sides?" in rpent("--dice-side 3").stderr
    assert "Can't load the planner 'broken'" in rpent("--planner broken --its-own 1").stderr
    rpent("--robot rig --suite stub_lift --rig-gain 4 --planner dice --faces 3 --out run")
    result = read_json(tmp_path / "run/result.json")
    assert (result["finish_summary"], result["options"]["rig_gain"]) == ("3 sides", 4)


def test_a_planner_says_whether_a_model_drives_it():
    class Talker(Idle):
        reads = None

    class Scripted(Talker):
        is_model_driven = False

    assert [kind().is_model_driven for kind in (Idle, Talker, Scripted)] == [False, True, False]


def test_a_declared_key_or_address_is_in_no_message_and_no_repr(monkeypatch):
    class VaultOptions(OptionGroup):
        vault_key: Annotated[SecretStr | None, OptionInfo(variable="VAULT_KEY")] = None
        vault_url: Annotated[str | None, OptionInfo(refers_to="address")] = None

    class Vault(StubRobot):
        declared_options = VaultOptions

    monkeypatch.setenv("VAULT_KEY", "fake-key-00")
    with registered(vault=Vault):
        with pytest.raises(rp.UsageError, match=r"VAULT_KEY sets vault_key\.") as error:
            Options.build(robot="vault", seed=-1)
        options = Options.build(robot="vault", vault_url="http://me:fake-key-01@localhost")
    assert "fake-key" not in f"{error.value} {options!r} {options}"
