"""A test that lacks a program or a library is skipped. Under CI, which installs them, it fails."""

import importlib.util
import os
import shutil

import pytest


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}: see .ci/run")


def need(name, module=False):
    return (importlib.util.find_spec(name) if module else shutil.which(name)) or missing(name)
