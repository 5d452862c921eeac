"""A span task beside an ordinary one. The made-up labels mark each name of an invented group."""

import io
import json
import re
import signal

import numpy as np
import pandas as pd
import pytest
from pytorch_lightning import Trainer

import mtlhate
from mtlhate import Detector, FrameDataset, MtlhateError, SpanTask
from mtlhate.model.encoder import Encoder
from tests.serving.support import serving
from tests.support import (
    CHAT,
    FAULTY,
    Process,
    assert_same_run,
    cli,
    first_batch,
    metrics,
    on_ranks,
    write_config,
)

POST = "\N{ROSE} &amp;  @someone_42 the Ｚorblins are late"
LONG = "The bus was late again. " * 30 + POST


def spans_of(text):
    return [list(match.span()) for match in re.finditer("[ZＺ]orblins", text)]


def marked(texts):
    return pd.DataFrame({"text": texts, "spans": list(map(spans_of, texts))})


def with_a_name(row, text):
    words = text.split()
    words.insert(row % len(words), "Zorblins" if row % 3 else "the bus was late again &amp; @someone")
    return " ".join(words * (8 if row % 10 == 0 else 1))


MARKED = marked([with_a_name(row, text) for row, text in enumerate(CHAT["message"])])


@pytest.fixture(scope="module")
def config(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("spans")
    MARKED.assign(above=CHAT["verdict"]).to_json(folder / "marked.jsonl", orient="records", lines=True)
    own = {"path": str(folder / "marked.jsonl"), "task": "spans", "label": "spans", "context": "above"}
    datasets = {"forum": FAULTY["forum"], "marked": own}
    return write_config(folder, encoder, datasets=datasets, trainer={"max_epochs": 1})


@pytest.fixture(scope="module")
def trained(config):
    longer = ["trainer.max_epochs=12", "trainer.check_val_every_n_epoch=12", "training.head_learning_rate=0.02"]
    assert "span_f1" in cli("train", config, *longer, "training.learning_rate=3e-3").ok().out
    return config.parent / "run"


def test_spans_are_learned_and_placed_in_the_original_text(trained):
    assert metrics(trained)["test"]["marked"]["span_f1"] > 0.95
    posts = [POST, LONG, "the Zorblins are late", "the   Zorblins are late", "The bus was late.", ""]
    detector = Detector.load(trained)
    assert detector.predict(posts, heads=True)["marked_spans"].tolist() == list(map(spans_of, posts))
    assert detector.predict(POST, context="hate", heads=True)["marked_spans"][0] == spans_of(POST)
    assert detector.predict([], heads=True).empty


def test_all_tasks_share_one_encoder_pass(config, monkeypatch):
    module, batch = first_batch(config)
    passes, states = [], Encoder._packed_states
    monkeypatch.setattr(Encoder, "_packed_states", lambda *given: passes.append(given) or states(*given))
    module.trainer = Trainer(accelerator="cpu", logger=False)
    module.compute_loss(batch).backward()
    assert len(passes) == 1
    assert all(module.heads[task.key][0].weight.grad.any() for task in module.tasks)


def test_ranks_equal_one_and_a_resumed_run_an_unbroken_one(config, tmp_path):
    cli("train", config, f"output={tmp_path}/alone").ok()
    for result in on_ranks(2, config, f"output={tmp_path}/ranks", "training.tokens_per_pass=200"):
        result.ok()
    assert_same_run(tmp_path / "ranks", tmp_path / "alone", 1e-5)
    job = ["train", config, f"output={tmp_path}/broken", "training.checkpoint_minutes=0"]
    assert Process(tmp_path, *job, env={"FAULT": "SIGKILL:5"}).wait().status == -signal.SIGKILL
    assert "Resuming" in cli(*job).ok().err
    assert_same_run(tmp_path / "broken", tmp_path / "alone")


def test_a_model_of_spans_alone_trains_on_a_frame_with_more_ranks_than_rows(tmp_path, encoder):
    MARKED.head(30).to_parquet(tmp_path / "few.parquet")
    datasets = {"few": {"path": str(tmp_path / "few.parquet"), "task": "spans", "label": "spans"}}
    changes = {"model": {"pooling": "pooler"}, "training": {"batch_size": 1}, "trainer": {"max_epochs": 1}}
    config = write_config(tmp_path, encoder, datasets=datasets, **changes)
    for result in on_ranks(2, config):
        result.ok()
    frames = {"few": pd.read_parquet(tmp_path / "few.parquet")}
    mtlhate.train(config, f"output={tmp_path}/alone", "datasets.few.path=null", frames=frames)
    assert_same_run(tmp_path / "run", tmp_path / "alone", 1e-4)
    assert list(Detector.load(tmp_path / "run").predict(POST)) == ["unreadable", "few_spans"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_predicted_spans_can_be_read_back_as_labels(trained, tmp_path, suffix):
    marked([POST, LONG, "The bus was late."])[["text"]].to_csv(tmp_path / "posts.csv", index=False)
    cli("predict", trained, tmp_path / "posts.csv", "-o", output := tmp_path / f"out.{suffix}", "--heads").ok()
    result = mtlhate.evaluate(trained, output, head="marked", label_column="marked_spans")
    assert (result["posts"], result["span_f1_marked"], result["span_f1_unmarked"]) == (3, 1, 1)


def test_a_pipe_gives_lists(trained):
    output = io.BytesIO()
    mtlhate.score_stream(trained, io.BytesIO(json.dumps({"text": POST}).encode()), output, heads=True)
    assert json.loads(output.getvalue())["marked_spans"] == spans_of(POST)


def test_evaluation_measures_by_character_and_quotes_the_errors(trained, tmp_path):
    assert (
        mtlhate.evaluate(trained, "marked", trust_code=True)["span_f1"] == metrics(trained)["test"]["marked"]["span_f1"]
    )
    texts = ["the Zorblins are late", "so Zorblins are late", "the bus was late", "again the bus was late"]
    pd.DataFrame({"text": texts, "spans": ["[[4, 16]]", "[]", "[]", "[0]"]}).to_csv(tmp_path / "new.csv")
    command = ["evaluate", trained, tmp_path / "new.csv", "--against", trained]
    result = cli(*command, "--json", "-o", tmp_path / "report.html").json()
    assert result["span_f1"] == pytest.approx((2 * 8 / (8 + 12) + 0 + 1 + 0) / 4)
    assert result["worst_errors"][-1] == {"text": texts[0], "label": "Zorblins are", "answer": "Zorblins"}
    assert result["comparison"]["difference"] == 0
    assert "Zorblins are" in cli(*command).ok().out


def test_perspective_gives_the_spans_in_utf16_on_request(trained, tmp_path):
    def analyze(text, **options):
        asked = {"comment": {"text": text}, "requestedAttributes": {"PROBLEMATIC": {}}} | options
        return server.post("/v1alpha1/comments:analyze", asked).json()["attributeScores"]["PROBLEMATIC"]

    with serving(tmp_path, trained) as server:
        scores = analyze(POST, spanAnnotations=True)
        ((start, end),), (span,) = spans_of(POST), scores["spanScores"]
        assert (span["begin"], span["end"]) == (start + 1, end + 1)  # the rose takes two units
        assert 0 < span["score"]["value"] < scores["summaryScore"]["value"]
        assert analyze(POST)["spanScores"] == [{"begin": 0, "end": len(POST) + 1, "score": scores["summaryScore"]}]
        assert analyze("The bus was late.", spanAnnotations=True)["spanScores"][0]["end"] == 17


def test_an_export_and_a_student_say_that_they_leave_spans_out(trained, tmp_path):
    assert "leaves out the spans" in cli("export", trained, "-o", tmp_path / "out", "--format", "transformers").ok().err
    MARKED[["text"]].to_csv(tmp_path / "posts.csv")
    distilling = cli("distill", trained, tmp_path / "posts.csv", "-o", tmp_path / "small", "--epochs=1", "--no-corpora")
    assert "leaves out the spans" in distilling.ok().err
    assert "marked_spans" not in Detector.load(tmp_path / "small").predict(POST, heads=True)


def test_the_threshold_is_the_one_with_the_best_f1():
    words = np.array([[0, 3, 0.3], [4, 8, 0.12]])
    task = SpanTask(name="marked")
    task.calibrate(np.fromiter([words], object), np.array([[0, 3]], np.float32))
    assert task.threshold == 0.25


def load(cell):
    dataset = FrameDataset("marked", pd.DataFrame({"text": ["you big fool"], "label": [cell]}), task="spans")
    dataset.load()
    return dataset


@pytest.mark.parametrize(
    "cell", ["[0, 1, 2, 8, 9]", "[[8, 10], [1, 3], [0, 2]]", [(0, 3), (8, 10)], np.array([0, 1, 2, 8, 9])]
)
def test_each_way_to_write_spans(cell):
    assert load(cell).targets.tolist() == [[0, 3, 8, 10]]


@pytest.mark.parametrize("cell", ["fool", "3", "[[3, 1]]", "[-1]", "[1.5]", "[true]", "[[1]]", "[" * 9999, "[[8, 13]]"])
def test_a_bad_span_is_refused_by_its_row(cell):
    with pytest.raises(MtlhateError, match="'marked', row 1"):
        load(cell)


def test_an_empty_cell_is_no_label_and_an_empty_list_is_one():
    assert [load(cell).posts["dropped"][0] for cell in (None, "[]")] == ["no label", ""]
