import csv
from pathlib import Path

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("name", ["restore", "upsample", "reconstruct", "fuse"])
def test_a_shipped_suite_reaches_its_floors(command, name):
    result = command("validate", ROOT / "datasets" / f"{name}.toml", "--output", ".")
    assert result.exit_code == 0, result.output
    rows = csv.DictReader(Path(f"{name}.csv").read_text("utf-8-sig").splitlines())
    sharpness = [float(row["score"]) - float(row["peer_score"]) for row in rows if row["measure"] == "sharpness"]
    assert min(sharpness) > 0 and Path(f"{name}.png").is_file()


@pytest.mark.parametrize(
    ("keys", "status", "message"),
    [
        ("shape = [32, 32]\nfloors = { gain = 90 }", 1, "is under 90"),
        ("floors = { gian = 1 }", 2, "did you mean 'gain'"),
        ('problem = "slices"\nshape = [32, 32]', 2, "cannot take an image"),
        ('problem = "fusion"\nsigma = 3', 2, "fusion has no"),
    ],
)
def test_a_missed_floor_or_a_wrong_key_is_reported(command, keys, status, message):
    Path("own.toml").write_text(f"[[restoration]]\n{keys}\n")
    result = command("validate", "own.toml")
    assert result.exit_code == status and message in result.output
