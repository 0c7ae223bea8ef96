"""One TLS context for all HTTP clients, because loading the certificates is slow."""

import functools
import os
import ssl


def tls_context() -> ssl.SSLContext:
    """Return httpx2's default context. It is made anew if the certificate variables change."""
    return _context_for(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.lru_cache(1)
def _context_for(_cert_file: str | None, _cert_dir: str | None) -> ssl.SSLContext:
    import httpx2  # It is slow to import, and many runs make no request.

    return httpx2.create_ssl_context()
