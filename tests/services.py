"""A loopback server that speaks RPent's protocol, with no model behind it."""

import base64
import contextlib
import http.server
import io
import json
import threading
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import PIL.Image


@dataclass
class Raw:
    """A reply that is sent as it is."""

    body: bytes
    status: int = 200
    headers: dict = field(default_factory=dict)


def pack(array):
    data = base64.b64encode(array.tobytes()).decode()
    return {"__ndarray__": data, "dtype": str(array.dtype), "shape": list(array.shape)}


def unpack(value):
    if "__ndarray__" not in value:
        return value
    data = base64.b64decode(value["__ndarray__"])
    return np.frombuffer(data, value["dtype"]).reshape(value["shape"])


def to_png(mask):
    buffer = io.BytesIO()
    PIL.Image.fromarray(np.uint8(mask) * 255).save(buffer, "png")
    return base64.b64encode(buffer.getvalue()).decode()


def from_png(text):
    return np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(text))))


@contextlib.contextmanager
def serving(methods):
    """Serve functions by name. It has an `address`, `requests`, and an event for its `closing`."""
    state = SimpleNamespace(requests=[], closing=threading.Event())

    def answer(request):
        if request.method not in methods:
            raise ValueError(f"unknown RPC method: {request.method!r}")
        result = methods[request.method](*request.args, **request.kwargs)
        return result if isinstance(result, Raw) else envelope(ok=True, result=result)

    def envelope(**fields):
        return Raw(json.dumps(fields, default=pack).encode())

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(
                self.rfile.read(int(self.headers["Content-Length"])), object_hook=unpack
            )
            state.requests.append(SimpleNamespace(**body, path=self.path, headers=self.headers))
            try:
                reply = answer(state.requests[-1])
            except ValueError as error:
                reply = envelope(ok=False, error=str(error))
            with contextlib.suppress(ConnectionError):
                self.send_response(reply.status)
                for header in reply.headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply.body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.address = f"127.0.0.1:{server.server_address[1]}"
        try:
            yield state
        finally:
            state.closing.set()
            server.shutdown()
