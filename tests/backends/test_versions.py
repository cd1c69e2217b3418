from pathlib import Path


def test_stale_metadata_of_an_editable_install_is_no_version_mismatch(shell):
    metadata = Path("stale/pylinear-0.0.1.dist-info/METADATA")
    metadata.parent.mkdir(parents=True)
    metadata.write_text("Metadata-Version: 2.1\nName: pylinear\nVersion: 0.0.1\n")
    shell("head -50 data/pendigits > few")
    done = shell("PYTHONPATH=$PWD/stale pylinear-train -s 0 --cluster local:1 few model")
    assert "Objective value" in done.stdout
