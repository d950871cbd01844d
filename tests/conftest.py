import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def shared_files():
    """Public game files, which are kept beside the project and not in it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "files"
    if not folder.is_dir():
        pytest.skip("the public game files are absent")
    return folder


@pytest.fixture
def command(tmp_path):
    """Run `markovgames` in a scratch folder, and check that it shows no traceback."""

    def run(*arguments, ok=True):
        line = [sys.executable, "-m", "markovgames", *map(str, arguments)]
        result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode == 0) == ok, result.stderr
        return result

    return run
