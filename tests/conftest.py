import json
import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="Also run the tests marked slow.")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(autouse=True)
def isolate_user_directories(tmp_path_factory, monkeypatch):
    """Keep tests away from the user's library and state directory."""
    monkeypatch.setenv("EARMARK_LIBRARY", str(tmp_path_factory.mktemp("library")))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


class CommandResult(subprocess.CompletedProcess):
    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


@pytest.fixture
def earmark_cli(monkeypatch, capsys):
    """Run the command line in this process: `earmark_cli("status", "--json").records`."""
    from earmark.cli import main

    def run_command(*arguments):
        monkeypatch.setattr(
            sys, "argv", ["earmark", *map(os.fspath, map(_format_argument, arguments))]
        )
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(arguments, exit_info.value.code or 0, *capsys.readouterr())

    return run_command


def _format_argument(argument):
    return str(argument) if isinstance(argument, int | float) else argument
