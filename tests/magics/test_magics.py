import json

import nbclient
import nbconvert
import nbformat
import pytest
from jupyter_client.manager import run_kernel

from rpent_nb.magics.line import split
from rpent_nb.testing import Reply, ScriptedServer, known_episode
from tests import helpers
from tests.helpers import KNOWN_FLAGS, STUB_FLAGS

WIDGET = "application/vnd.jupyter.widget-view+json"
LIBERO_EPISODE = " ".join(KNOWN_FLAGS)
STUB_EPISODE = " ".join(STUB_FLAGS)


def execute(*sources):
    return execute_notebook(*sources).cells[1:]


def execute_notebook(*sources):
    cells = [nbformat.v4.new_code_cell(source) for source in ("%load_ext rpent_nb", *sources)]
    notebook = nbformat.v4.new_notebook(cells=cells)
    nbclient.NotebookClient(notebook, timeout=200, allow_errors=True).execute()
    return notebook


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


@pytest.mark.slow
def test_run_and_check_in_a_real_kernel(monkeypatch):
    coded = [helpers.cell("x = 6"), helpers.cell(helpers.known_code()), helpers.FINISH]
    with ScriptedServer([*[Reply("OK"), *known_episode()] * 3, *coded]) as server:
        monkeypatch.setenv("MY_KEY", server.api_key)
        flags = f"--base-url {server.url} --api-key-env MY_KEY --planner $planner --model $model"
        runs = [
            f"planner, model = {choice}\n"
            f"found = %rpent check {flags}\n"
            f"result = %rpent run {STUB_EPISODE} {flags}\n"
            "print(found.reply, result.verdict, len(rpent_session.trace))"
            for choice in [("api", "openai-chat:x"), ("claude_code", "x"), ("codex", "gpt-5.5")]
        ]
        *cells, played, robo, misspelt = execute(
            *runs[:2],
            "import nest_asyncio; nest_asyncio.apply()\n" + runs[2],
            f"result = %rpent play --seed 0 --runtime openai --model x --base-url {server.url} "
            "--api-key-env MY_KEY --images none\nprint(result.verdict)",
            "%%robo --code-max-calls 0\nprint(f'{x * 7}$')\nrobo.release()",
            "%%robo --fresh\n1",
        )
    assert printed(played) == "solved, finish(stuck)\n"
    assert printed(robo).startswith("42$\nTraceback")
    assert "limit of 0 robo calls" in printed(robo)
    assert printed(misspelt).startswith("UsageError: No flag '--fresh'")
    for cell in cells:
        assert printed(cell) == "OK solved, finish(success) 8\n"
        html = cell.outputs[0]["data"]["text/html"]
        assert html.count("<img") == 2 + 2 * 7
        assert WIDGET in cell.outputs[0]["data"]
        assert html.count("<details>") == 8
    assert [len(request.images) for request in server.requests[:-3]] == list(range(0, 18, 2)) * 3
    assert server.api_key not in json.dumps(cells)


@pytest.mark.slow
def test_bad_usage_is_one_line_and_the_kernel_lives():
    lines = [
        "run --suite libero_goal --task 12",
        "run --sute x",
        "run 'open",
        "mcp",
        "--interactive",
        "--dashboard",
        "step",
        "rewind one",
        "run --suite $nothing",
        "show nowhere",
    ]
    *errors, helped, prompted, listed, raised = execute(
        *(f"%rpent {line}" for line in lines),
        "%rpent run --help",
        "%rpent prompts --suite libero_goal --task 7 --user-prompt 'Do {{ instruction }}.'",
        "%rpent tasks --suite libero_goal_task",
        "import rpent_nb as rp; rp.Session(suite='libero_goal', task=12)",
    )
    assert [len(printed(cell).splitlines()) for cell in errors] == [1] * len(lines)
    assert "No task 12 in libero_goal: tasks are 0-9" in printed(errors[0])
    assert "--max-turns" in printed(helped)
    assert printed(prompted).endswith("Do turn on the stove.\n")
    assert " 1  put the plate on the stove" in printed(listed)
    assert len(raised.outputs[0]["traceback"]) == 1


@pytest.mark.slow
def test_a_run_is_stepped_by_magics():
    notebook = execute_notebook(
        f"folder = 'my runs/it\\'s'\n"
        f"%rpent start {LIBERO_EPISODE} --planner flash --paused --output-dir $folder",
        "%rpent step",
        "n = 2\n%rpent step $n",
        "%rpent say don't drop it, {n} times\n"
        "%rpent reject too early\n"
        "print(len(rpent_session.trace), rpent_session.trace[-1].result.error)\n"
        "print((rpent_session.output_dir / 'run.log').read_text())",
        "%rpent rewind 1\nresult = %rpent stop\n"
        "print(len(rpent_session.trace), result.intervened, result.output_dir.name)",
        "s = rpent_session; del rpent_session\n%rpent step --session z",
        "%rpent show $folder",
        "result = %rpent run --seed 1\nprint(result.seed, result.verdict)",
    )
    _, started, _, _, said, rewound, ambiguous, shown, again = notebook.cells
    page, _ = nbconvert.HTMLExporter().from_notebook_node(notebook)
    assert page.count('class="rpent-head"') == 3  # Each panel's static form.
    assert 'src="data:image/jpeg' in page
    assert WIDGET in started.outputs[0]["data"]
    assert printed(said).startswith("4 A person rejected this call, so it did not run: too early")
    assert "don't drop it, 2 times" in printed(said)
    assert printed(rewound) == "1 True it's\n"
    assert "No session 'z'. Choose from: s." in printed(ambiguous)
    assert {WIDGET, "text/html"} < shown.outputs[0]["data"].keys()
    assert printed(again) == "1 solved, finish(success)\n"


VARIABLES = {"n": 3, "text": 'it\'s "a b" $n', "flags": "--task 1 --seed '2'", "many": ["a b", 1]}


@pytest.mark.parametrize(
    ("line", "arguments"),
    [
        ("step $n", ["step", "3"]),
        ("run --output-dir runs/${n}x-{n + 1}", ["run", "--output-dir", "runs/3x-4"]),
        ("start --say $text", ["start", "--say", VARIABLES["text"]]),
        ('start --say "so $text"', ["start", "--say", f"so {VARIABLES['text']}"]),
        ("run $flags $many", ["run", "--task", "1", "--seed", "2", "a b", "1"]),
        ('run "$flags"', ["run", VARIABLES["flags"]]),
        ("run '$n {n}' $$n $5 {no}", ["run", "$n {n}", "$n", "$5", "{no}"]),
        ('run "{{ n }}" {{n}}', ["run", "{{ n }}", "{{n}}"]),
        ("say don't --do $n", ["say", "--", "don't --do 3"]),
        ('say --session s "go  on"', ["say", "--session", "s", "--", "go  on"]),
        ("say --help", ["say", "--help"]),
    ],
)
def test_a_variable_stays_what_it_is(line, arguments):
    assert split(line, VARIABLES) == arguments


@pytest.mark.slow
def test_tab_completes_commands_flags_and_values():
    cases = {
        "%rpent st": ["start", "step", "stop"],
        "r = %rpent start --max-t": ["--max-tokens", "--max-turns"],
        "%rpent run --suite libero_goal_s": ["libero_goal_swap"],
        "%rpent start --paused --break-on rot": ["rotate_pitch", "rotate_wrist"],
        "%rpent --reasoning-effort m": ["max", "medium", "minimal"],
        "%rpent run --robot mine --suite li": ["lifting"],
        "%rpent tasks --robot=mine li": ["lifting"],
        "%rpent run --robot nobody --suite libero_goal_s": ["libero_goal_swap"],
    }
    mine = "rp.register_robot('mine', type('Mine', (), {'suites': lambda _: ['lifting']}))"
    with run_kernel() as client:
        client.execute_interactive(
            f"%load_ext rpent_nb\nimport rpent_nb as rp\n{mine}", timeout=120
        )
        for line, expected in cases.items():
            found = client.complete(line, reply=True, timeout=120)["content"]
            lines = [line[: found["cursor_start"]] + match for match in found["matches"]]
            assert sorted(one.split()[-1] for one in lines) == expected
