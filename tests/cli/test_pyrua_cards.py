"""`rpent card`, `api` and `prompt`, `--card`, and PyRUA-Lean's variables and defaults."""

import json
import textwrap
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.config.options import Options
from rpent_nb.runner.planner import configure, find_planner
from rpent_nb.session.code_mode_commands import for_play
from rpent_nb.testing import Reply, ScriptedServer
from tests.helpers import FINISH, STUB, STUB_FLAGS, known_code, read_json, run, write

POLICY = f"def run(robo):\n{textwrap.indent(known_code(), '    ')}\n"
THEIR_CARD = STUB | {
    "seed": 3,
    "task_language": "Lift the anvil",
    "object_names": ["anvil_7"],
    "eef_pos": [0.0, 0.0, 0.3],
    "images": {"agentview": "/gone/agentview_high.png"},
    "max_env_steps": 777,
    "transfer": True,
    "facts": {"drawer_qpos": 0.12345},
}


def printed(capsys, *words):
    assert main(list(words)) == 0
    return capsys.readouterr().out


def test_the_single_shot_in_three_steps(capsys):
    small = ["--image-size", "64"]
    out = printed(capsys, "card", *STUB_FLAGS, *small, "--out", "runs/card", "--python", "python3")
    card = read_json("runs/card/card.json")
    assert (out, STUB.items() <= card.items()) == ("runs/card/card.json\n", True)
    assert [path.name for path in Path("runs").iterdir()] == ["card"]
    with rp.Session(**STUB, image_size=64) as session:
        image = PIL.Image.open(Path("runs/card", card["images"]["agentview"]))
        assert np.array_equal(image, session.images["agentview"])
        assert card["state"]["hand_xyz"] == list(session.robo.view_env_state().data["hand_xyz"])

    flags = ["--card", "runs/card/card.json", *small]
    prompt = printed(capsys, "prompt", *flags)
    with ScriptedServer([Reply(f"```python\n{POLICY}```")]) as server:
        flags += ["--runtime", "openai", "--model", "a", "--base-url", server.url]
        printed(capsys, "generate", *flags, "--api-key", server.api_key, "--out", "runs/gen")
    assert server.requests[0].system in prompt
    assert all(text in prompt for text in (card["task_language"], "hand_xyz"))

    printed(capsys, "run", "--policy", "runs/gen/policy.py", *STUB_FLAGS, "--out", "runs/code")
    rows = printed(capsys, "summarize", "runs/gen", "runs/code").strip().splitlines()[1:]
    assert [row.split()[3:5] for row in rows] == [["-", "generated"], ["yes", "finish"]]


def test_a_card_keeps_the_episodes_conditions_and_other_flags_win():
    flags = ["--instruction", "Tidy up", "--perturb", "depth_noise_m=0.01", "--no-images"]
    assert main(["card", *STUB_FLAGS, *flags, "--max-episode-steps", "50"]) == 0
    with rp.Session(card="runs/card", seed=4) as session:
        result = session.result
    assert (result.seed, result.instruction) == (4, "Tidy up")
    assert (result.perturb, session.options.max_episode_steps) == ({"depth_noise_m": 0.01}, 50)
    assert Options.build(card="runs/card", task=1).instruction is None


def test_pyrua_leans_card_gives_the_episode_and_none_of_its_ground_truth(capsys):
    Path("card.json").write_bytes(json.dumps(THEIR_CARD, indent=2).encode("utf-16"))
    assert main(["prompt", "--card", "card.json", "--no-images"]) == 0
    out, err = capsys.readouterr()
    assert all(words in out for words in ("777 simulator steps", "other seeds"))
    assert not any(words in out for words in ("anvil", "0.12345"))
    assert "The card says 'Lift the anvil', but this episode's instruction is" in err
    kitchen = THEIR_CARD | {"robot": "robocasa", "suite": "pretrain", "task": "OpenDrawer"}
    options = Options.build(card=write("kitchen.json", json.dumps(kitchen)))
    assert (options.suite.lower(), options.split, options.seed) == ("opendrawer", "pretrain", 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "card.json is not valid JSON"),
        ("[]", "not a JSON object"),
        ('{"suite": "a"}', "card.json is no task card"),
        (" " * 2_000_000, "the limit is 1,000,000"),
        (json.dumps(THEIR_CARD | {"task_file": "../a.bddl"}), "card.json is no task card"),
        (json.dumps(THEIR_CARD | {"options": {"setup": "a:b"}}), "which a card can't set"),
    ],
    ids=range(6),
)
def test_a_bad_card_is_refused(capsys, content, message):
    assert main(["generate", "--card", str(write("card.json", content))]) == 2
    assert message in capsys.readouterr().err


def test_a_card_is_not_replaced(capsys):
    write("mine/card.json", "mine")
    assert main(["card", *STUB_FLAGS, "--out", "mine"]) == 2
    assert "mine/card.json exists already" in capsys.readouterr().err
    assert Path("mine/card.json").read_text() == "mine"


@pytest.mark.parametrize("robo_api", ["native", "pyrua"])
def test_api_and_prompt_need_no_task(capsys, robo_api):
    flags = ["--robot", "stub", "--robo-api", robo_api, "--vla-endpoint", "127.0.0.1:1"]
    reference, prompt = printed(capsys, "api", *flags), printed(capsys, "prompt", *flags)
    assert "robo.pi0_pick(" in reference
    assert (reference.strip() in prompt, "Instruction:" in prompt) == (True, False)
    assert "pi0_pick" not in printed(capsys, "api", *flags, "--primitives", "no-vla")
    assert "Instruction:" in printed(capsys, "prompt", *STUB_FLAGS)
    assert "Instruction:" not in printed(capsys, "prompt", *STUB_FLAGS, "--system-only")


def play_options(**keywords):
    keywords = for_play(keywords)
    return configure(find_planner(keywords)[0], keywords)


def test_pyrua_leans_variables_give_defaults(monkeypatch, tmp_path):
    program = write("program", "")
    program.chmod(0o755)
    values = {"RUNTIME": "openai", "OPENAI_RETRIES": 9, "OPENAI_TIMEOUT_S": 5, "CODEX_RETRIES": 8}
    values |= {"OPENAI_EXTRA_BODY": '{"top_k": 2}', "CODEX_HOME": tmp_path, "PRIMITIVES": "no-vla"}
    values |= dict.fromkeys(("CODEX_BIN", "CLAUDE_CLI"), program.absolute())
    for name, value in values.items():
        monkeypatch.setenv(f"PYRUALEAN_{name}", str(value))
    chat, codex = play_options(), play_options(runtime="codex")
    assert (chat.planner, chat.max_retries, chat.openai_timeout_s) == ("chat", 9, 5)
    assert (chat.openai_extra_body, chat.primitives) == ({"top_k": 2}, "no-vla")
    assert (codex.max_retries, codex.codex_home) == (8, tmp_path)
    assert codex.codex_bin == play_options(runtime="claude").claude_cli == program.absolute()
    monkeypatch.setenv("PYRUALEAN_RUNTIME", "gpt")
    with pytest.raises(rp.UsageError, match=r"No runtime 'gpt'.*PYRUALEAN_RUNTIME"):
        play_options()


@pytest.mark.filterwarnings("ignore:No model server")
def test_play_has_pyrua_leans_model_only_with_its_api(monkeypatch):
    assert (play_options().model, play_options(robo_api="pyrua").model) == (None, "gpt-6-astra")
    assert play_options(robo_api="pyrua", runtime="claude").model is None
    monkeypatch.setenv("CODEX_MODEL", "mine")
    assert play_options(robo_api="pyrua").model == "mine"


def test_a_token_limit_of_0_sends_none(session):
    _, (request,) = run(session, [FINISH], "chat", openai_max_tokens=0, no_images=True)
    assert not request.body.keys() & {"max_tokens", "max_completion_tokens"}
