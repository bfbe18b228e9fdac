import os
import subprocess
import sys
from pathlib import Path

import pytest

STREET_IMAGE = Path(__file__).parents[1] / "examples" / "street.jpg"
ENTRY_PATHS = {
    "command": ["-m", "signtree", "detect", STREET_IMAGE],
    "api": ["-c", f"import signtree; signtree.load().detect({str(STREET_IMAGE)!r})"],
    "web": ["-c", "from signtree.web.app import create_app; create_app()"],
}


@pytest.mark.parametrize("entry_path", ENTRY_PATHS)
def test_run_leaves_home_directory_empty(entry_path, tmp_path):
    # A minimal environment: ONNX Runtime also disables its telemetry when it detects a CI system.
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    subprocess.run(
        [sys.executable, *ENTRY_PATHS[entry_path]],
        env={**environment, "HOME": str(tmp_path)},
        check=True,
        capture_output=True,
    )
    assert list(tmp_path.rglob("*")) == []
