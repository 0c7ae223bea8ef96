import json

import nbclient
import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

from rpent_nb.testing import Reply, ScriptedServer, known_episode
from tests.helpers import KNOWN_FLAGS, PROTOCOLS, wait_until

EPISODE = " ".join(KNOWN_FLAGS)


def execute(*sources):
    cells = [nbformat.v4.new_code_cell(source) for source in ("%load_ext rpent_nb", *sources)]
    notebook = nbformat.v4.new_notebook(cells=cells)
    nbclient.NotebookClient(notebook, timeout=200, allow_errors=True).execute()
    return notebook.cells[1:]


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


def test_run_solves_the_task_in_a_real_kernel(monkeypatch):
    with ScriptedServer(known_episode() * 3) as server:
        monkeypatch.setenv("MY_KEY", server.api_key)
        line = f"%rpent run {EPISODE} --base-url {server.url} --api-key-env MY_KEY --model $p:x"
        report = "print(result.verdict, len(rpent_session.trace), rpent_session.sim.render().shape)"
        runs = [f"p = {protocol!r}\nresult = {line}\n{report}" for protocol in PROTOCOLS]
        cells = execute(*runs[:2], "import nest_asyncio; nest_asyncio.apply()\n" + runs[2])
    for cell in cells:
        assert printed(cell) == "solved, finish(success) 8 (512, 512, 3)\n"
        html = cell.outputs[0]["data"]["text/html"]
        assert html.count("<img") == 2
        assert html.count("<details>") == 8
    assert [request.protocol for request in server.requests[::8]] == PROTOCOLS
    assert all(request.images for request in server.requests)
    assert server.api_key not in json.dumps(cells)


def test_bad_usage_is_one_line_and_the_kernel_lives():
    lines = ["run --suite libero_goal --task 12", "run --sute x", "run 'open", "run --help"]
    *errors, helped, listed, raised = execute(
        *(f"%rpent {line}" for line in lines),
        "%rpent tasks --suite libero_goal_task",
        "import rpent_nb as rp; rp.Session(suite='libero_goal', task=12)",
    )
    assert [len(printed(cell).splitlines()) for cell in errors] == [1, 1, 1]
    assert "No task 12 in libero_goal: tasks are 0-9" in printed(errors[0])
    assert "--max-turns" in printed(helped)
    assert " 1  put the plate on the stove" in printed(listed)
    assert len(raised.outputs[0]["traceback"]) == 1


@pytest.mark.parametrize("nested", [False, True])
def test_a_kernel_interrupt_stops_the_run_and_keeps_the_session(nested):
    manager, client = start_new_kernel()
    try:
        with ScriptedServer([Reply(delay_s=120)]) as server:
            request = client.execute(
                f"import nest_asyncio, rpent_nb as rp\nif {nested}: nest_asyncio.apply()\n"
                f"s = rp.Session(suite='libero_object')\ns.run(**{server.options()})"
            )
            wait_until(lambda: server.requests)
            manager.interrupt_kernel()
            replies = iter(lambda: client.get_shell_msg(timeout=60), None)
            reply = next(one for one in replies if one["parent_header"]["msg_id"] == request)
            assert reply["content"]["ename"] == "KeyboardInterrupt"
            check = (
                "import threading\n"
                "assert s.result.termination_reason == 'stopped' and s.robo.release()\n"
                "assert 'rpent-planner' not in str(threading.enumerate())"
            )
            assert client.execute_interactive(check, timeout=60)["content"]["status"] == "ok"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
