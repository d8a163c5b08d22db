"""What edgefire uses of TensorRT is in the stand-in, and all of the stand-in is in the real one."""

import ast
import enum
import inspect
import json
import os
import re
import subprocess
import sys
import types

import pytest

from tests.gpu.standin import tensorrt
from tests.gpu.tools import ROOT, need_folder, need_module

_SPELLINGS = {"SupportsInt": "int", "Buffer": "buffer"}


def members(kind, prefix):
    names = kind.__members__ if issubclass(kind, enum.Enum) else vars(kind)
    for name in names:
        member = getattr(kind, name)
        if not name.startswith("_") or name == "__init__":
            yield f"{prefix}.{name}", member
            if inspect.isclass(member):
                yield from members(member, f"{prefix}.{name}")


USED = {
    path: member
    for name, kind in vars(tensorrt).items()
    if inspect.isclass(kind) and kind.__module__ == tensorrt.__name__
    for path, member in [(name, kind), *members(kind, name)]
}


def plain(type_name):
    name = re.split(r"[.:]", type_name.split(" | ")[0])[-1]
    return _SPELLINGS.get(name, name)


def fits(method, overloads):
    *given, returned = map(plain, method.__annotations__.values())
    return any(
        required <= len(given)
        and [plain(name) for name in parameters[: len(given)]] == given
        and returned in ("object", plain(result))
        for parameters, required, result in overloads
    )


@pytest.mark.parametrize("bindings", ["tensorrt-10.3", "tensorrt-newest", "tensorrt_rtx"])
def test_the_real_bindings_have_each_name_and_signature(bindings):
    environment = dict(os.environ)
    if bindings == "tensorrt_rtx":
        need_module(module := bindings)
    else:
        module, folder = "tensorrt_bindings", str(need_folder(bindings))
        environment |= {"PYTHONPATH": folder, "LD_LIBRARY_PATH": folder}
    command = [sys.executable, ROOT / "tests/gpu/signatures.py", module, *USED]
    real = json.loads(subprocess.check_output(command, env=environment))
    assert real["version"].startswith("10.3.") == (bindings == "tensorrt-10.3")
    assert len(USED) > 50
    for name, member in USED.items():
        found = real["members"][name]
        assert found is not None, name
        if inspect.isfunction(member):
            assert fits(member, found["overloads"]), (name, found)
        elif isinstance(member, types.MemberDescriptorType):
            assert found["writable"], name


def test_the_stand_in_has_every_name_in_the_source_even_on_paths_that_never_run():
    holders = re.compile(
        r"(\w+\.)*_?(api|base|builder|parser|config|timings|runtime|engine|context|mode)"
    )
    known = {part for name in USED for part in name.split(".")}
    seen = set()
    for name in ("backends/tensorrt/library.py", "backends/tensorrt/engine.py", "deploy/plan.py"):
        for node in ast.walk(ast.parse((ROOT / "edgefire" / name).read_text())):
            if isinstance(node, ast.Attribute):
                holder = re.sub(r"(\.[A-Z]\w+)+$", "", ast.unparse(node.value))
                if holders.fullmatch(holder):
                    seen.add(node.attr)
    assert len(seen) > 35 and seen <= known, seen - known
