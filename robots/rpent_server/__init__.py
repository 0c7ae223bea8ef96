"""A client for RPent's environment servers, which `--env-endpoint` attaches to."""
