"""Register robots for the length of a test, and open sessions on the stub."""

import contextlib

import rpent_nb as rp
from rpent_nb.env.registry import robot_registry


@contextlib.contextmanager
def registered(**robots):
    for name, robot in robots.items():
        rp.register_robot(name, robot)
    try:
        yield
    finally:
        for name in robots:
            del robot_registry._registered[name]


def stub_session(robot="stub", **options):
    return rp.Session(robot=robot, suite="stub_basket", **options)


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
