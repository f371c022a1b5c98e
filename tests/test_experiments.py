"""The papers' experiments and the ablation, in their tiny modes."""

import subprocess
import sys
from pathlib import Path

EXPERIMENTS = Path(__file__).parents[1] / "experiments"


def run_tiny(script, out, *options):
    """Each part's table, as rows of cells under the header."""
    command = [sys.executable, EXPERIMENTS / script, "--tiny", "--out", out, *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "nan" not in done.stdout
    parts = [part.splitlines() for part in done.stdout.split("\n## ")[1:]]
    return {
        name: [line[2:-2].split(" | ") for line in lines if line.startswith("|")][2:]
        for name, *lines in parts
    }


def test_the_tables_of_esr(tmp_path):
    tables = run_tiny("esr_tables.py", tmp_path)
    assert len(tables) == 5 and all(tables.values())
    for varied in ("stages_and_ferns", "indexing", "selection"):
        first, second = tables[varied]
        assert first[1] != second[1]


def test_the_figures_of_esr(tmp_path):
    tables = run_tiny("esr_figures.py", tmp_path)
    assert len(tables) == 3 and all(tables.values())
    assert {plot.stem for plot in tmp_path.iterdir()} == set(tables)


def test_the_experiments_of_inmf(tmp_path):
    tables = run_tiny("inmf_paper.py", tmp_path)
    for part in ("training_images", "sample_incremental", "class_incremental"):
        assert all(float(cell.split()[0]) > 50 for cell in tables[part][0][1:])
    codes = {name: float(mean) for name, mean, *_ in tables["sparseness"]}
    assert codes["INMF"] > codes["PCA"]
    assert {plot.stem for plot in tmp_path.iterdir()} == {"training_images", "basis_images"}


def test_every_ablation_changes_the_result(tmp_path):
    whole, *ablated = run_tiny("ablation.py", tmp_path, "--parts", "faces")["faces"]
    assert ablated and all(row[1:4] != whole[1:4] for row in ablated)
