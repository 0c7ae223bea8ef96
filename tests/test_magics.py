import json

import nbclient
import nbformat

from rpent_nb.testing import Reply, ScriptedServer, known_episode
from tests.helpers import KNOWN_FLAGS

EPISODE = " ".join(KNOWN_FLAGS)


def execute(*sources):
    cells = [nbformat.v4.new_code_cell(source) for source in ("%load_ext rpent_nb", *sources)]
    notebook = nbformat.v4.new_notebook(cells=cells)
    nbclient.NotebookClient(notebook, timeout=200, allow_errors=True).execute()
    return notebook.cells[1:]


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


def test_run_and_check_in_a_real_kernel(monkeypatch):
    with ScriptedServer([Reply("OK"), *known_episode()] * 3) as server:
        monkeypatch.setenv("MY_KEY", server.api_key)
        flags = f"--base-url {server.url} --api-key-env MY_KEY --planner $planner --model $model"
        runs = [
            f"planner, model = {choice}\n"
            f"found = %rpent check {flags}\n"
            f"result = %rpent run {EPISODE} {flags}\n"
            "print(found.reply, result.verdict, len(rpent_session.trace))"
            for choice in [("api", "openai-chat:x"), ("claude_code", "x"), ("codex", "gpt-5.5")]
        ]
        cells = execute(*runs[:2], "import nest_asyncio; nest_asyncio.apply()\n" + runs[2])
    for cell in cells:
        assert printed(cell) == "OK solved, finish(success) 8\n"
        html = cell.outputs[0]["data"]["text/html"]
        assert html.count("<img") == 2
        assert html.count("<details>") == 8
    assert [len(request.images) for request in server.requests] == list(range(0, 18, 2)) * 3
    assert server.api_key not in json.dumps(cells)


def test_bad_usage_is_one_line_and_the_kernel_lives():
    lines = [
        "run --suite libero_goal --task 12",
        "run --sute x",
        "run 'open",
        "mcp",
        "--interactive",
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
