"""The steps that are not run, and why."""

import os
import re

NOT_RUN = {
    r"vllm serve": "It needs a GPU and the model's weights.",
    r"llama-server|(\w+=\S+ )?ollama ": "It needs a model's weights.",
    r"(?s).*--base-url (https:|\S+:11434)": "It names a provider. test_recipes.py runs it.",
    r"(?s).*(env_server\.py|--env-endpoint)": "It needs RPent's server. Tests have a stand-in.",
    r"rpent serve robodojo (?!--write-adapter)|bash scripts/(robodojo|eval_policy)|curl .*deploy": (
        "It needs RoboDojo's client. Tests have a stand-in."
    ),
    r"(claude|codex) login": "It needs an account.",
    r"rpent setup robocasa(?! --assets stand-in$)": "It needs a 10 GB download, or an install.",
    r"ssh ": "It needs a second machine.",
    r"(sudo )?apt(-get)? ": "It changes the system. .ci/run installs these packages.",
    r"ray (start|stop)": "It acts on the whole machine. A cluster on loopback stands in.",
    r"git clone|(conda|mamba|micromamba) |(\S*/|uv |\S*python3? -m )?pip install": (
        "It installs. make test-install and make test-sam do so in environments of their own."
    ),
    r"make( |$)": "It needs a checkout. CI runs the tests, and make test-install the demo.",
}

_SEEDS = re.compile(r"""seeds?["']?(?: in |[ =:]+)(range\(|[\["'(])?(\d[\d, -]*)""")


def reason_not_to_run(step):
    """`DOCS_SKIP` is a pattern for more steps to leave out, such as the long sweeps."""
    if (pattern := os.environ.get("DOCS_SKIP")) and re.search(pattern, step.text):
        return "DOCS_SKIP matches it."
    reasons = (why for start, why in NOT_RUN.items() if re.match(start, step.text))
    return next(reasons, None) if step.kind == "sh" else None


def names_late_seeds(text):
    """Whether a seed is past 19. From there on, most are held out for evaluation."""
    return any(
        int(number) > (20 if opening == "range(" else 19)
        for opening, numbers in _SEEDS.findall(text)
        for number in re.findall(r"\d+", numbers)
    )
