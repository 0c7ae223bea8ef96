"""A scripted model that solves the basket task only once it has read its own lesson."""

from rpent_nb.testing import ToolCall, call, known_episode

NOTE = "task-specific/stub_basket_t0.md"
LESSON = "The fingers closed above the bottle. Grasp it 0.1 m above the table."


def note(text, path=NOTE, append=True):
    arguments = {"path": f"memory/{path}", "content": text, "append": append}
    return ToolCall("write_text_file", arguments)


def learner(request):
    results = request.tool_results
    if f"- `memory/{NOTE}`" in request.system:
        if not results:
            return call("read_text_file", path=f"memory/{NOTE}")
        if LESSON in results[0]:
            return known_episode()[len(results) - 1]
        results = results[1:]
    return [
        call("set_gripper", gripper=1, steps=3),
        call("write_text_file", **note(f"- {LESSON}").arguments),
        call("finish", status="success", summary="This works."),
    ][len(results)]
