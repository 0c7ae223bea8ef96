"""The planners that ship with rpent-nb, which the core finds through entry points.

`api` and `chat` send their own requests to a model. `claude_code` and `codex` drive an agent SDK,
through the shared code in `agent`. `stdio` serves an external MCP client. `flash` and `policy` use
no language model.
"""
