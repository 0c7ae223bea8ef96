"""Keep a fatal MuJoCo error in compiled code from ending the process.

MuJoCo reports such an error by calling a handler that must not return, and its default handler
exits. Its Python bindings escape from the handler with `longjmp`. Compiled code bypasses those
bindings, so this module does the same for it. Numba can't express `setjmp`, so the few lines that
need it are written in LLVM's assembly language, and compiled on import.
"""

import ctypes
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import mujoco
from numba import types

from rpent_nb.errors import SetupError

_MESSAGE_BYTES = 1024
_JUMP_BUFFER_BYTES = 1024  # Several times a `jmp_buf`, on x86-64 and on ARM64.
_SET_HANDLER = "_mjPRIVATE__set_tls_error_fn"
_GET_HANDLER = "_mjPRIVATE__get_tls_error_fn"

# Addresses are passed as 64-bit integers. In C, this would be:
#
#   void on_error(char* message) {
#     Trap* trap = pthread_getspecific(key);
#     strncpy(trap->message, message, MESSAGE_BYTES - 1);
#     _longjmp(trap->jump_buffer, 1);
#   }
#
#   void call_trapped(Function function, mjModel* model, mjData* data, Trap* trap) {
#     if (trap->message[0]) return;
#     Handler previous = get_handler();
#     pthread_setspecific(key, trap);
#     set_handler(on_error);
#     if (!_setjmp(trap->jump_buffer)) function(model, data);
#     set_handler(previous);
#   }
_ASSEMBLY = """
declare i32 @_setjmp(i64) returns_twice
declare void @_longjmp(i64, i32) noreturn
declare i64 @strncpy(i64, i64, i64)
declare i64 @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, i64)
declare i64 @{get_handler}()
declare void @{set_handler}(i64)

define void @on_error(i64 %message) {{
  %trap = call i64 @pthread_getspecific(i64 {key})
  %longest = sub i64 {message_bytes}, 1
  call i64 @strncpy(i64 %trap, i64 %message, i64 %longest)
  %jump_buffer = add i64 %trap, {message_bytes}
  call void @_longjmp(i64 %jump_buffer, i32 1)
  unreachable
}}

define void @call_trapped(void (i64, i64)* %function, i64 %model, i64 %data, i64 %trap) {{
  %message = inttoptr i64 %trap to i8*
  %first_letter = load i8, i8* %message
  %has_failed = icmp ne i8 %first_letter, 0
  br i1 %has_failed, label %skip, label %prepare
prepare:
  %previous = call i64 @{get_handler}()
  call i32 @pthread_setspecific(i64 {key}, i64 %trap)
  call void @{set_handler}(i64 ptrtoint (void (i64)* @on_error to i64))
  %jump_buffer = add i64 %trap, {message_bytes}
  %jumped = call i32 @_setjmp(i64 %jump_buffer) returns_twice
  %fails = icmp ne i32 %jumped, 0
  br i1 %fails, label %finish, label %run
run:
  call void %function(i64 %model, i64 %data)
  br label %finish
finish:
  call void @{set_handler}(i64 %previous)
  br label %skip
skip:
  ret void
}}
"""
_WRAPPER = """
declare void @{name}(i64, i64)
define void @trapped_{name}(i64 %model, i64 %data, i64 %trap) {{
  call void @call_trapped(void (i64, i64)* @{name}, i64 %model, i64 %data, i64 %trap)
  ret void
}}
"""

llvm.load_library_permanently(str(next(Path(mujoco.__file__).parent.glob("libmujoco*"))))
_engines: list[llvm.ExecutionEngine] = []  # Each owns machine code, which must never be freed.


class ErrorTrap:
    """Holds the message of a fatal error. While it has one, trapped functions do nothing.

    Attributes:
        address: The last argument of a function from `trapped`.
    """

    def __init__(self) -> None:
        self._memory = ctypes.create_string_buffer(_MESSAGE_BYTES + _JUMP_BUFFER_BYTES)
        self.address = ctypes.addressof(self._memory)

    def take_message(self) -> str:
        """Return the error's message, or "" if there was no error, and clear it."""
        message = self._memory.value
        self._memory[0] = b"\0"
        return message.decode(errors="replace")


def trapped(*names: str) -> list[Any]:
    """Declare functions of MuJoCo's C library for compiled code, with their fatal errors caught.

    Args:
        *names: Functions that take a model and its data, and return nothing.

    Returns:
        A function for each name, which takes the addresses of a model, its data and an `ErrorTrap`.
        After an error, the data must be reset.

    Raises:
        SetupError: If the installed MuJoCo lacks a function.
    """
    for name in (_GET_HANDLER, _SET_HANDLER, *names):
        if llvm.address_of_symbol(name) is None:  # LLVM would end the process.
            raise SetupError(
                f"MuJoCo {mujoco.__version__} lacks {name}. `rpent doctor` names the version to "
                "install."
            )
    key = ctypes.c_ulong()
    ctypes.CDLL(None).pthread_key_create(ctypes.byref(key), None)
    assembly = _ASSEMBLY.format(
        key=key.value,
        message_bytes=_MESSAGE_BYTES,
        get_handler=_GET_HANDLER,
        set_handler=_SET_HANDLER,
    )
    wrappers = "".join(_WRAPPER.format(name=name) for name in names)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(assembly + wrappers), machine)
    engine.finalize_object()
    _engines.append(engine)

    symbols = [f"trapped_{name}" for name in names]
    for symbol in symbols:
        llvm.add_symbol(symbol, engine.get_function_address(symbol))
    signature = types.void(types.intp, types.intp, types.intp)
    return [types.ExternalFunction(symbol, signature) for symbol in symbols]
