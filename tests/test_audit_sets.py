import json

import pytest

from mtlhate.config import DatasetConfig
from mtlhate.corpora import twitteraae
from mtlhate.data import registry
from tests.support import CORPORA, cli, needs_corpora, write_config

PUBLISHED = {
    "hatemoji_check": {"hateful": 2654, "non-hateful": 1276},
    "identity_templates": {"toxic": 38282, "nontoxic": 38282},
    "queer_reclaim_lex": {"harmful": 179, "harmless": 939},
}


@needs_corpora
@pytest.mark.parametrize("name", PUBLISHED)
def test_the_files_and_counts_are_the_publishers(name):
    dataset = registry.create(name, DatasetConfig(), CORPORA)
    assert dataset.read()["label"].value_counts().to_dict() == PUBLISHED[name]
    assert [download.matches(dataset.folder / download.file) for download in dataset.downloads] == [True]


@needs_corpora
def test_each_of_fifty_identity_terms_has_every_frame():
    posts = registry.create("identity_templates", DatasetConfig(), CORPORA).read()
    assert set(posts[posts["term"] == ""]["template"]) == {"you_occupation"}
    terms_of_frames = posts[posts["term"] != ""].groupby("frame")["term"].nunique()
    assert (len(terms_of_frames), set(terms_of_frames)) == (2 * 757, {50})


@needs_corpora
def test_an_audit_set_is_never_trained_on(tmp_path, encoder):
    config = write_config(tmp_path, encoder, datasets=["queer_reclaim_lex"], data_dir=str(CORPORA))
    assert "is a test suite" in cli("train", config).error()
    assert all(registry.create(name, DatasetConfig(), CORPORA).test_only for name in [*PUBLISHED, "twitteraae"])


def test_twitteraae_in_the_publishers_format(tmp_path, monkeypatch):
    shares = [(0.9, 0, 0, 0.1), (0.1, 0.1, 0, 0.8), (0.5, 0, 0, 0.5), (None,) * 4]
    rows = [[1, "Tue", "7", [-80.0, 32.8], "45", f'"hi"\t🌹 {n}', *shares[n % 4]] for n in range(1000)]
    (tmp_path / "twitteraae").mkdir()
    lines = ["\t".join(map(json.dumps, row)) + "\n" for row in rows]
    (tmp_path / "twitteraae" / "twitteraae_all").write_text("".join(lines))
    dataset = registry.create("twitteraae", DatasetConfig(), tmp_path)
    posts = dataset.read()
    assert posts["text"][:2].tolist() == ['"hi"\t🌹 0', '"hi"\t🌹 1']
    assert posts["dialect"].tolist() == ["African-American-aligned", "white-aligned"] * 250
    monkeypatch.setattr(twitteraae, "LINES", 90)
    sampled = dataset.read()["text"].str.split().str[-1].astype(int)
    assert 20 < len(sampled) < 90
    assert sampled.max() > 900
