import pytest

import rtcx_lab as rtcx
from rtcx_lab.cli.main import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `rtcx-lab` in an empty folder with an empty cache, and gives what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rtcx.settings, "cache_dir", str(tmp_path / "cache"))

    def run(*words, status=0):
        found, printed = main(list(map(str, words))), capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run
