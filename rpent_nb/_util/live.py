"""Explain why an object that is bound to a running simulator can't be copied or pickled."""

from typing import ClassVar, NoReturn

from rpent_nb.errors import UsageError


class LiveObjectError(UsageError, TypeError):
    """A live object was copied, pickled or sent to another process."""


class LiveObject:
    """A mixin that refuses `copy` and `pickle`, and says what to use in the object's place."""

    _send_instead: ClassVar[str]

    def __reduce__(self) -> NoReturn:
        raise LiveObjectError(
            f"A {type(self).__name__} is bound to a running simulator, so it can't be copied, "
            f"pickled or sent to another process. {self._send_instead}"
        )
