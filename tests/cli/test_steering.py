import subprocess

import pexpect

import rpent_nb as rp
from rpent_nb.testing import Reply, ScriptedServer
from tests.helpers import FINISH, LOOK, RPENT, STUB_FLAGS, server_flags, wait_until

FLAGS = [*STUB_FLAGS, "--interactive", "--no-images", "--output-dir", "run"]


def test_typing_in_a_terminal_steers_and_no_time_limit_applies():
    def script(request):
        return FINISH if "go lëft" in request.user_texts else Reply(calls=LOOK.calls, delay_s=0.3)

    with ScriptedServer(script) as server:
        arguments = [*FLAGS, *server_flags(server), "--planner-timeout-s", "0.01"]
        with pexpect.spawn(RPENT, arguments, encoding="utf-8", timeout=120) as terminal:
            terminal.expect("view_env_state")
            terminal.sendline("/hlep")
            terminal.expect("Type a line")
            terminal.sendline("go lëft")
            terminal.expect("Not solved, finish.stuck., intervened")
            terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0
    assert [m.text for m in rp.load("run").transcript if m.author] == ["go lëft"]


def test_a_pipe_steers_and_stops():
    with ScriptedServer(lambda _: Reply(calls=LOOK.calls, delay_s=0.3)) as server:
        arguments = [RPENT, *FLAGS, *server_flags(server)]
        with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdin.write(b"\xef\xbb\xbfgo left\r\n\r\n")
            process.stdin.flush()
            wait_until(lambda: server.requests and "go left" in server.requests[-1].user_texts)
            process.communicate(b"/Stop", timeout=60)
    assert (process.returncode, rp.load("run").result.termination_reason) == (130, "stopped")
