"""Every command takes the same options for a table, and the Python calls take tables that are in memory."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import mtlhate
from mtlhate import Detector
from mtlhate.scoring import chunks
from tests.support import CHAT, cli

POSTS = pd.DataFrame({"text": CHAT["message"] + " Yes.", "label": CHAT["verdict"]})


@pytest.fixture
def bare(tmp_path):
    """The posts on the second sheet of a workbook, without a header."""
    with pd.ExcelWriter(tmp_path / "bare.xlsx") as book:
        POSTS[:3].to_excel(book, sheet_name="March", header=False, index=False)
        POSTS.to_excel(book, sheet_name="April", header=False, index=False)
    return tmp_path / "bare.xlsx"


@pytest.mark.parametrize(
    "command",
    [
        "predict {run} {file} -o {folder}/out.csv",
        "evaluate {run} {file} --label-column column_2",
        "adapt {run} {file} -o {folder}/out --label-column column_2",
        "annotate select {file} -o {folder}/out.csv --model {run}",
        "annotate export {file} -o {folder}/out.csv",
    ],
)
def test_a_command_reads_a_named_sheet_without_a_header_and_says_so(run, bare, command):
    words = command.format(run=run, file=bare, folder=bare.parent).split()
    said = cli(*words, "--sheet", "April", "--no-header", "--text-column", "column_1").ok().err
    assert f"Read {len(POSTS)} rows of {bare}, using 'column_1' as text" in said


@pytest.mark.parametrize("command", ["annotate select {file} --model {run}", "zeroshot {encoder} {file}"])
def test_an_overlong_post_does_not_stop_a_job_on_a_file(run, encoder, tmp_path, command):
    posts = [*POSTS["text"], POSTS["text"][0].ljust(100_001)]
    pd.DataFrame({"text": posts}).to_csv(tmp_path / "in.csv", index=False)
    words = command.format(run=run, encoder=encoder, file=tmp_path / "in.csv").split()
    assert "only the first 100,000 characters are scored: 1." in cli(*words, "-o", tmp_path / "out.csv").ok().err
    assert set(pd.read_csv(tmp_path / "out.csv")["text"]) <= set(posts)


def test_a_dataset_names_them_as_settings(bare):
    settings = f"{{path: {bare}, sheet: April, header: false, text: column_1, label: column_2, problematic: hate}}"
    (config := bare.with_name("job.yaml")).write_text(f"datasets: {{own: {settings}}}")
    assert mtlhate.check_datasets(config)["own"]["labels"] == POSTS["label"].value_counts().to_dict()


def test_evaluate_and_adapt_take_a_data_frame(run, tmp_path):
    POSTS.to_csv(tmp_path / "posts.csv", index=False)
    frame = POSTS.rename(columns={"text": "Comment"}).set_axis([7] * len(POSTS))
    assert mtlhate.evaluate(run, frame)["verdict"] == mtlhate.evaluate(run, tmp_path / "posts.csv")["verdict"]
    from_file = mtlhate.adapt(run, tmp_path / "posts.csv", tmp_path / "a", problematic=["hate", "abuse"])
    assert mtlhate.adapt(run, frame, tmp_path / "b", problematic=["hate", "abuse"])["after"] == from_file["after"]
    with pytest.raises(mtlhate.MtlhateError, match="the data frame has no column 'label'"):
        mtlhate.evaluate(run, frame[["Comment"]])


def test_predict_takes_arrow_columns_and_missing_values(run):
    detector, posts = Detector.load(run), [POSTS["text"][0], None]
    expected = detector.predict(posts)
    for column in (pa.array(posts), pa.chunked_array([posts[:1], posts[1:]]), pa.array(posts).dictionary_encode()):
        pd.testing.assert_frame_equal(detector.predict(column), expected)
    for missing in (None, np.nan, pd.NA, pa.scalar(None, pa.string())):
        assert detector.predict(missing)["problematic_score"].tolist() == [0]


def test_predict_tokenises_long_posts_a_few_at_a_time(run, monkeypatch):
    detector, posts = Detector.load(run), [text.ljust(100) for text in POSTS["text"][:25]]
    expected, sizes, prepare = detector.predict(posts), [], detector.prepare
    monkeypatch.setattr(chunks, "CHUNK_CHARS", 1000)
    monkeypatch.setattr(detector, "prepare", lambda texts, first_row: sizes.append(len(texts)) or prepare(texts))
    pd.testing.assert_frame_equal(detector.predict(posts), expected, atol=1e-5)
    assert sizes == [10, 10, 5]
