"""Any array-like is a vector, and any scalar a number, wherever a call takes one."""

import array
import collections
import decimal
import fractions

import numpy as np
import pandas as pd
import pytest

import rpent_nb as rp
from rpent_nb._util.sanitize import to_jsonable
from rpent_nb.env.camera import Orbit
from rpent_nb.testing import ToolCall
from tests.helpers import python, scripted

XYZ = [-0.125, 0.0, 0.25]


class Tensor:
    """Like a torch tensor that has a gradient: only `tolist` works."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad.")

    def tolist(self):
        return self.values


class OnlyArray:
    def __array__(self, dtype=None, copy=None):
        return np.array(XYZ, dtype)


class OnlyIndexed:
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return XYZ[index]


VECTORS = [
    tuple(XYZ),
    pd.Series(XYZ),
    pd.Series(XYZ, index=list("xyz"), dtype="Float32"),
    pd.Index(XYZ),
    Tensor(XYZ),
    [Tensor(value) for value in XYZ],
    [np.array(-0.125), np.int8(0), np.longdouble(0.25)],
    [decimal.Decimal("-0.125"), 0, fractions.Fraction(1, 4)],
    np.array(XYZ, np.float16),
    np.array(XYZ, np.longdouble),
    np.ma.array(XYZ),
    OnlyArray(),
    OnlyIndexed(),
    array.array("f", XYZ),
    memoryview(array.array("d", XYZ)),
    collections.deque(XYZ),
    dict(zip("xyz", XYZ, strict=True)).values(),
]


def test_every_way_of_calling_takes_them(session):
    @session.tool
    def echo(xyz: list[float], count: int = 0):
        return xyz

    @session.tool
    def relay(robo, n: int):
        return robo.echo(VECTORS[n])

    for n, vector in enumerate(VECTORS):
        assert session.robo.echo(vector).data == session.robo.relay(n).data == {"result": XYZ}
        assert session.preview("echo", xyz=vector).data == {"result": XYZ}
        assert Orbit(target=vector).target == tuple(XYZ)
    session.call("move_to", xyz=pd.Series(XYZ), gripper=Tensor(1.0), max_steps=np.array(2))
    assert session.trace[-1].arguments == {"xyz": XYZ, "gripper": 1, "max_steps": 2}
    assert session.robo.echo(range(3), np.uint8(1)).data == {"result": [0, 1, 2]}
    assert session.sim.step(Tensor([0] * 7)) is session.sim.step(pd.Series([0] * 7)) is False
    assert session.sim.render(Orbit(np.array(90), Tensor(-45.0)), 32).shape == (32, 32, 3)

    heard = []
    calls = [ToolCall("echo", {"xyz": vector}) for vector in [[0], *VECTORS]]
    running = session.start(planner=scripted(*calls, heard=heard), paused=True)
    running.next(60)
    assert running.edit(xyz=Tensor(XYZ), count=np.array(2)).arguments == {"xyz": XYZ, "count": 2}
    running.resume()
    running.wait(60)
    assert [data["result"] for data in heard[:-1]] == [XYZ] * len(calls)


def test_code_in_the_sandbox_takes_them(session):
    code = f"""
import array, collections
class Tensor:
    def tolist(self): return {XYZ}
for xyz in (Tensor(), array.array('d', {XYZ}), collections.deque({XYZ})):
    robo.move_to(xyz, max_steps=np.array(1))"""
    assert python(session, code).error is None
    assert [call.arguments["xyz"] for call in session.trace[1:4]] == [XYZ] * 3


@pytest.mark.parametrize(
    ("xyz", "message"),
    [
        (np.zeros((1, 3)), r"xyz\[0\]=\[0.0, 0.0, 0.0\]: input should be a valid number"),
        (pd.Series([0, None, 0.3]), r"xyz\[1\]='nan': input should be a finite number"),
        (pd.Series([True, False, True]), "true or false won't do"),
        ({0.1, 0.2, 0.3}, "input should be a valid list"),
        (b"abc", "input should be a valid list"),
    ],
)
def test_what_is_no_vector_is_refused(session, xyz, message):
    with pytest.raises(rp.ToolError, match=message):
        session.robo.move_to(xyz)


def test_an_object_that_only_looks_like_an_array_becomes_text():
    class ByName:
        def __len__(self):
            return 1

        def __getitem__(self, name):
            raise KeyError(name)

        def __str__(self):
            return "by name"

    assert to_jsonable([ByName(), np.complex64(1j), np.ndarray]) == [
        "by name",
        "1j",
        str(np.ndarray),
    ]
