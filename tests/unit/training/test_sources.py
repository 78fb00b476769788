"""Reading of the training families and their folds."""

from valdb.training.sources import ProteinFamily, read_families


def test_read_families_keeps_numbered_folds_and_assigns_models_by_family(tmp_path):
    rows = ["name family fold", "xray/a 1 0", "xray/b 2 1", "xray/c 3 test", "em/d 1 mixed"]
    (tmp_path / "folds.tsv").write_text("\n".join(rows).replace(" ", "\t"))
    (tmp_path / "models.tsv").write_text("target\tfamily\nb_A\t2\nc_A\t3\n")
    assert read_families([tmp_path / "folds.tsv", tmp_path / "models.tsv"]) == {
        "xray/a": ProteinFamily("1", 0),
        "xray/b": ProteinFamily("2", 1),
        f"{tmp_path.name}/b_A": ProteinFamily("2", 1),
    }
