"""The guide's whole chain, with simulated workers."""

import re
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

import mtlhate
from mtlhate import Detector
from tests.research.annotation.crowd import turkle_results
from tests.support import CHAT, cli, commands, metrics, write_examples

AUTHORS = ["Quillmaster", "<b>Ombran_Herald", "=Zorblin_Daily"]


def raw_posts():
    posts = pd.concat(
        [CHAT.assign(message=CHAT["message"] + end) for end in (" Quillmaster", " <img src=x> $a$ women")]
    )
    posts = posts.rename(columns={"message": "text"}).reset_index(drop=True)
    dates = np.resize(["2019-01-05", "2019-02-11", "2019-04-30", ""], len(posts))
    return posts.assign(
        author=np.resize(AUTHORS, len(posts)), party=np.where(posts.index % 3, "Hill", "$Vale$"), date=dates
    )


def test_from_raw_posts_to_the_report(tmp_path, monkeypatch, run, encoder):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMBA_OPT", "0")  # UMAP then compiles sooner
    monkeypatch.setattr("mtlhate.research.analysis.embeddings.MIN_UMAP_POINTS", 100)
    shutil.copytree(run / "model", "runs/open/model")
    posts = raw_posts()
    posts.drop(columns="verdict").to_csv("posts.csv", index=False)
    write_examples("study.md", tmp_path)
    config = tmp_path / "study.yaml"
    config.write_text(re.sub(r"\[davidson.*pubfigs_l\]", "[pubfigs_l]", config.read_text()))
    quick = [f"model.encoder={encoder}", "wandb.mode=disabled", "training.learning_rate=3e-3", "trainer.max_epochs=30"]
    for command in commands("study.md"):
        if command[:2] == ["annotate", "workers"]:
            turkle_results("batch.csv", lambda item: posts["verdict"][int(item) - 1], tmp_path / "results.csv")
        cli(*command, *quick * (command[0] == "train")).ok()

    workers = pd.read_csv("workers.csv")
    assert set(workers.query("blocked")["worker"]) == {"random", "alternating", "constant"}
    assert workers.query("alternating")["worker"].tolist() == ["alternating"]
    labelled = pd.read_csv("data/pubfigs_l/pubfigs_l.csv")
    truth = posts.iloc[labelled["item"] - 1]
    assert (labelled["label"] == truth["verdict"].to_numpy()).mean() > 0.95
    assert labelled["text"].tolist() == truth["text"].tolist()
    assert len(pd.read_csv("workers-redo.csv").dropna()) == len(labelled)
    assert metrics(tmp_path / "runs/study")["test"]["pubfigs_l"]["macro_f1"] > 0.6

    given = Detector.load("runs/study").predict(posts["text"], heads=True)["pubfigs_l_label"]
    by_group = pd.read_csv("findings/rates-group.csv", index_col="group")
    assert by_group["rate"].to_dict() == pytest.approx(
        (given != "neutral").groupby(posts["party"]).mean().to_dict(), abs=1e-5
    )
    assert pd.read_csv("findings/rates-month.csv")["month"].tolist() == ["(unknown)", "2019-01", "2019-02", "2019-04"]
    assert pd.read_csv("findings/rates-topic.csv")[["topic", "posts"]].to_numpy().tolist() == [["Women", len(CHAT)]]
    assert pd.read_csv("findings/hopkins.csv").iloc[:3, 3:].notna().all(axis=None)
    assert len(pd.read_csv("findings/shap.csv")) == 20
    page = (tmp_path / "findings" / "report.html").read_text()
    assert "These are a model's labels" in page
    assert page.count('src="data:image/svg') == len(list(tmp_path.glob("findings/*.pdf"))) == 9
    assert not re.search(r'<img src=x|(src|href)="http', page)
    written = "".join(file.read_text() for file in tmp_path.glob("findings/*") if file.suffix != ".pdf")
    assert "Author 3" in written
    assert not re.search("quillmaster|_herald|_daily", written, re.IGNORECASE)


def test_a_few_posts_with_names_and_nothing_flagged(tmp_path, run):
    calm = CHAT["message"][~Detector.load(run).predict(CHAT["message"])["problematic"]][:2]
    pd.DataFrame({"text": [*calm, "", "το λεωφορείο άργησε"], "user": AUTHORS[1]}).to_csv(tmp_path / "few.csv")
    findings = mtlhate.analyze(run, tmp_path / "few.csv", tmp_path / "out", names=True)
    assert findings.counts == {"read": 4, "empty": 1, "unreadable": 1, "explained": 0, "embedded": 2}
    assert "&lt;b&gt;Ombran_Herald" in (tmp_path / "out" / "report.html").read_text()
    assert "exists already" in cli("analyze", run, tmp_path / "few.csv", "-o", tmp_path / "out").error()
    assert (
        "Did you mean 'chat'" in cli("analyze", run, tmp_path / "few.csv", "-o", tmp_path / "o", "--head=chta").error()
    )


def test_pseudonyms_follow_a_secret_key_and_not_the_seed(tmp_path, run, monkeypatch):
    """Each author has a different number of posts, which shows who got which pseudonym."""
    authors = [f"writer{number}" for number in range(1, 13) for _ in range(number)]
    pd.DataFrame({"text": "The bus was late.", "author": authors}).to_csv(tmp_path / "posts.csv")
    monkeypatch.setattr("mtlhate.research.analysis.report._write_page_and_figures", lambda *_: None)

    def pseudonyms(key, seed=0):
        monkeypatch.setenv("MTLHATE_PSEUDONYM_KEY", key)
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        mtlhate.analyze(run, tmp_path / "posts.csv", tmp_path / "out", seed=seed)
        return pd.read_csv(tmp_path / "out" / "rates-author.csv").sort_values("posts")["author"].tolist()

    assert pseudonyms("") != pseudonyms("")
    assert pseudonyms("a" * 16) == pseudonyms("a" * 16, seed=1) != pseudonyms("b" * 16)
    with pytest.raises(mtlhate.MtlhateError, match="could be guessed"):
        pseudonyms("1234")


@pytest.mark.parametrize("module", ["shap", "umap", "wordcloud"])
def test_a_missing_extra_gives_its_install_command(tmp_path, run, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert "pip install '.[analysis]'" in cli("analyze", run, "posts.csv", "-o", tmp_path).error()
