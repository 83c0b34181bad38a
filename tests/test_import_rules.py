"""The check behind `make lint` finds each kind of forbidden import, in small made-up projects."""

import runpy

import pytest

from support import ROOT

check = runpy.run_path(str(ROOT / ".ci" / "imports.py"))["main"]
SOUND = {
    "envs/__init__.py": "from . import a",
    "envs/__init__.pyi": "from .b import name as name",
    "envs/a.py": "import numpy",
    "envs/b.py": "from .a import _name\nfrom .c._d import name",
    "envs/c/_d.py": "from .. import a",
    "cli/_run.py": "from .. import envs\nfrom ..envs.b import name",
}


def write(folder, files):
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source)
    return folder


def test_sound_imports_pass(tmp_path, capsys):
    check(write(tmp_path, SOUND))
    assert "5 modules keep to the rules" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("file", "source", "message"),
    [
        (
            "envs/a.py",
            "from ..agents.solvers import name",
            "a.py:1: quantal.agents.solvers.name is in a layer",
        ),
        ("envs/a.py", "from .. import inverse", "above envs"),
        ("envs/a.py", "import quantal.cli", "above envs"),
        ("cli/_run.py", "from ..envs.c._d import name", "private to envs"),
        ("cli/_run.py", "from ..envs.c import _d", "private to envs"),
        ("cli/_run.py", "from quantal.envs.a import _name", "private to envs"),
        ("envs/a.py", "def f():\n    from .b import name", "envs/a.py:2 imports quantal.envs.b"),
        ("envs/a.py", "if TYPE_CHECKING:\n    from .c._d import name", "circle"),
        ("envs/c/_d.py", "def f():\n    from .. import name", "circle"),
    ],
)
def test_a_forbidden_import_is_named(tmp_path, file, source, message):
    with pytest.raises(SystemExit, match=message):
        check(write(tmp_path, SOUND | {file: source}))
