"""One TLS context for all HTTP clients, because loading the certificates is slow."""

import functools
import os
import ssl
import warnings

_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "SSLKEYLOGFILE")


def tls_context() -> ssl.SSLContext:
    """Return httpx2's default context. It is made anew if its environment variables change.

    If those name a file that can't be used, it warns, and trusts the system's certificates.
    """
    return _context_for(tuple((name, os.environ[name]) for name in _VARIABLES if os.getenv(name)))


@functools.lru_cache(1)
def _context_for(variables: tuple[tuple[str, str], ...]) -> ssl.SSLContext:
    import httpx2  # It is slow to import, and many runs make no request.

    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        names = " or ".join(name for name, _ in variables)
        warnings.warn(
            f"A file in {names} can't be used ({error.strerror}). Trusting the system's "
            "certificates instead.",
            stacklevel=1,
        )
        return httpx2.create_ssl_context(trust_env=False)
