"""A loopback stand-in for the Hugging Face Hub's HTTP API, for the real `huggingface_hub` client.

with stand_in_hub(tmp_path) as hub:
    commit = hub.publish(published_memory())
    ...  # This process, and those that it starts, now fetch from it.
"""

import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

REPO = "RLinf/RPent-memory"
VERSIONS = {
    "libero": ("GPT_5.5_xhigh", "GPT_6_astra_low"),
    "robocasa": ("GPT_5.5_xhigh", "GPT_6_astra_high"),
    "stub": ("GPT_5.5_xhigh", "GPT_6_astra_low"),
}

_API = re.compile(r"/api/datasets/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+)(?:/(.*))?)?")
_FILE = re.compile(r"/datasets/([^/]+/[^/]+)/(resolve)/([^/]+)/(.*)")


def published_memory(note="Look before you grasp."):
    """A dataset in RPent's layout, with notes of our own. RoboCasa's part has no manifest."""
    files = {"README.md": b"A stand-in.\n"}
    for robot, versions in VERSIONS.items():
        manifest = {}
        for version in versions:
            notes = {"global/lessons.md": f"{note}\n".encode()}
            if robot != "robocasa":
                notes["MEMORY.md"] = f"# The memory of {version}\n".encode()
            files |= {f"{robot}/{version}/{name}": content for name, content in notes.items()}
            sums = {name: hashlib.sha256(content).hexdigest() for name, content in notes.items()}
            manifest[version] = {"files": sums}
        if robot != "robocasa":
            files[f"{robot}/manifest.json"] = json.dumps({"versions": manifest}).encode()
    return files


class StandInHub:
    """Datasets by revision. It has a `url`, and keeps the path of each of its `requests`."""

    def __init__(self):
        self.url, self.requests, self.downloads = "", [], []
        self.token = None  # If set, every dataset is private.
        self.is_down = False  # If set, it hangs up on every request.
        self.sizes = {}  # By path, sizes to list in place of the true ones.
        self._repos = {}

    def publish(self, files, repo=REPO, branch="main"):
        """Commit files, as bytes by path, and return the commit."""
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self._repos.setdefault(repo, {}).update(dict.fromkeys((branch, commit), (commit, files)))
        return commit

    def answer(self, method, url_path, authorization):
        """The status, headers and body of a reply."""
        self.requests.append(url_path)
        found = _API.fullmatch(url_path) or _FILE.fullmatch(url_path)
        repo, kind, revision, path = (
            (unquote(part or "") for part in found.groups()) if found else [""] * 4
        )
        if repo not in self._repos or (self.token and authorization != f"Bearer {self.token}"):
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if (revision or "main") not in self._repos[repo]:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        commit, files = self._repos[repo][revision or "main"]
        if kind == "resolve" and path in files:
            if method == "GET":
                self.downloads.append(path)
            return 200, {"X-Repo-Commit": commit, "ETag": f'"{_blob_id(files[path])}"'}, files[path]
        if kind in ("", "revision"):
            return 200, {}, json.dumps({"id": repo, "sha": commit}).encode()
        listing = [
            {"type": "file", "path": p, "oid": _blob_id(c), "size": self.sizes.get(p, len(c))}
            for p, c in files.items()
            if kind == "tree" and p.startswith(f"{path}/" if path else "")
        ]
        if listing:
            return 200, {}, json.dumps(listing).encode()
        return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""


def _blob_id(content):
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


@contextlib.contextmanager
def stand_in_hub(folder):
    """Serve a `StandInHub`, and point the client at it, with an empty cache under `folder`."""
    hub = StandInHub()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if hub.is_down:
                return
            path, authorization = urlsplit(self.path).path, self.headers["Authorization"]
            status, headers, body = hub.answer(self.command, path, authorization)
            self.send_response(status)
            for header in (headers | {"Content-Length": len(body)}).items():
                self.send_header(*header)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        hub.url = f"http://127.0.0.1:{server.server_port}"
        _point_client_at(hub.url, folder / "huggingface", patch)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield hub
        finally:
            server.shutdown()


def _point_client_at(url, home, patch):
    # Imported first, so that the values to be put back are not this stand-in's.
    from huggingface_hub import constants

    for name in (
        "HF_TOKEN",
        "HUGGING_FACE_HUB_TOKEN",
        "TRANSFORMERS_OFFLINE",
        "RPENT_MEMORY_HF_REPO",
    ):
        patch.delenv(name, raising=False)
    patch.setenv("HF_ENDPOINT", url)
    patch.setenv("no_proxy", "127.0.0.1")
    settings = {
        "HF_HOME": str(home),
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    # The client reads its variables only once, when it is imported.
    for name, value in settings.items():
        patch.setenv(name, str(value))
        patch.setattr(constants, name, value)
    patch.setattr(constants, "ENDPOINT", url)
    patch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}"
    )
