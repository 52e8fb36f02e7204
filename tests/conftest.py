import os
import subprocess
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from claude_runner.testing.api import ScriptedApi
from claude_runner.testing.sandbox import bundled_claude
from tests.harness import Box

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture
def api():
    with ScriptedApi() as api:
        yield api


@pytest.fixture
def box(tmp_path_factory, api):
    box = Box(tmp_path_factory.mktemp("box").resolve(), api.url, bundled_claude())
    yield box
    box.end_processes()


@pytest.fixture
def inside(box, monkeypatch):
    """The sandbox as this process's own environment, for calling the package directly."""
    monkeypatch.chdir(box.workspace)
    with mock.patch.dict(os.environ, box.environment, clear=True):
        yield box


@pytest.fixture
def unshare():
    """The start of a command that runs in new namespaces, as a caller's sandbox would."""
    command = ["unshare", "--map-root-user", "--mount"]
    try:
        subprocess.run([*command, "--pid", "--fork", "--mount-proc", "true"], check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this system gives no user namespaces")
    return command
