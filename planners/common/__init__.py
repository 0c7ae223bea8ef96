"""Code shared by the planners that use a language model: protocols, history, retries and usage."""
