"""No guess loses a row unnoticed: it is right, or announced, or refused with the option that settles it."""

import json
import logging

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from mtlhate.console import log
from mtlhate.data.posts import open_posts
from mtlhate.errors import DataError
from mtlhate.tables import Table, TableOptions, read_columns

POSTS = ["The bus was late.", "Nice day, is it not?", '"Soon" they said', "Post"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    monkeypatch.setattr(log, "propagate", False)
    caplog.set_level(logging.INFO, log.name)


def save(name, content):
    with open(name, "w", encoding="utf-8", newline="") as file:  # noqa: PTH123
        file.write(content)
    return name


def posts(path, column=None, **options):
    table = open_posts(path, {"text": column}, TableOptions(**options))
    return table.read({"text": table.names[0]})["text"].tolist()


def rows(path):
    return pa.concat_tables(Table(path, ["text"]).batches(2)).to_pylist()


@pytest.mark.parametrize("rest", [[{"text": "a"}, {"text": "b"}], {"1": {"text": "a"}, "2": {"text": "b"}}])
def test_an_envelopes_message_is_not_taken_for_the_only_post(rest):
    path = save("wrap.json", json.dumps({"status": 200, "message": "OK", "data": rest}))
    with pytest.raises(DataError, match=r"'data', 'top-level'.*--sheet"):
        posts(path)
    assert posts(path, sheet="data") == posts(path, "text") == ["a", "b"]
    assert posts(path, sheet="top-level") == ["OK"]


def test_an_envelope_inside_an_envelope():
    path = save("wrap.json", json.dumps({"response": {"message": "OK", "data": [{"text": "a"}, {"text": "b"}]}}))
    with pytest.raises(DataError, match=r"'response\.data'.*--sheet"):
        posts(path)
    assert posts(path, sheet="response.data") == ["a", "b"]


@pytest.mark.parametrize("first", ["Comments", "Comments, all"])
def test_a_post_never_becomes_the_header_of_one_column(first):
    path = save("one.csv", f"{first}\nThe bus was late.\nPost\nNice day\n")
    with pytest.raises(DataError, match=r"--text-column.*'Comments'"):
        posts(path)


def test_rows_above_a_named_header_are_counted(caplog):
    assert posts(save("one.csv", "Posts of March\n\nPost\nNice day\n\nSee you\n"), "post") == ["Nice day", "See you"]
    assert "using 'Post' as text; 1 above the header and skipped; 1 blank and skipped" in caplog.text


@pytest.mark.parametrize(("name", "last"), [("one.txt", "See you"), ("one.csv", "See you, then")])
def test_stray_quotes_in_one_column_are_refused_until_the_user_decides(name, last):
    lines = ['"Nice day', "Zorbs are late.", 'The shelf is 12"', last]
    path = save(name, "\n".join(["text", *lines]))
    with pytest.raises(DataError, match=r"line 2: .* closes on line 4.*`--quoted`.*`--no-quoted`"):
        posts(path)
    assert posts(path, quoted=False) == lines
    assert posts(path, quoted=True) == ["Nice day\nZorbs are late.\nThe shelf is 12", last]


def test_line_breaks_in_one_column_of_proper_csv_are_read_and_counted(caplog):
    pd.DataFrame({"text": ["two\nlines", *POSTS]}).to_csv("one.csv", index=False)
    assert posts("one.csv") == ["two\nlines", *POSTS]
    assert "1 with quoted line breaks, which --no-quoted would read as several rows" in caplog.text


def test_a_file_of_plain_lines_keeps_its_first_post():
    path = save("lines.txt", "\n".join(POSTS))
    with pytest.raises(DataError, match="--no-header"):
        posts(path)
    assert posts(path, header=False) == POSTS


@pytest.mark.parametrize("name", ["comma.csv", "semicolon.csv", "tab.tsv", "sheet.xlsx"])
def test_columns_without_a_header_are_numbered(name):
    frame = pd.DataFrame({"text": POSTS})
    if name == "sheet.xlsx":
        frame.to_excel(name, header=False)
    else:
        frame.to_csv(name, header=False, sep={"comma.csv": ",", "semicolon.csv": ";", "tab.tsv": "\t"}[name])
    assert posts(name, "column_2", header=False) == POSTS
    with pytest.raises(DataError, match="Its columns are: 'column_1', 'column_2'"):
        posts(name, header=False)


def test_a_column_of_ids_is_named_and_doubted(caplog):
    posts(save("page.csv", "Post,Author,Comment Body\n10158123,ann,Nice day\n"))
    assert "using 'Post' as text" in caplog.text
    assert "have no letters" in caplog.text


@pytest.mark.parametrize("name", ["tweets.jsonl", "tweets.json", "tweets.parquet"])
def test_a_dotted_path_names_a_nested_column(name, caplog):
    tweets = [{"text": "A long…", "extended": {"full_text": "A long walk"}}, {"text": "Short", "extended": None}]
    save("tweets.jsonl", "\n".join(map(json.dumps, tweets)))
    save("tweets.json", json.dumps({"data": tweets}))
    pq.write_table(pa.Table.from_pylist(tweets), "tweets.parquet")
    assert posts(name, "extended.full_text") == ["A long walk", ""]
    assert "1 empty in 'extended.full_text'" in caplog.text
    with pytest.raises(DataError, match=r"no column 'extended\.text'.*'extended\.full_text'"):
        posts(name, "extended.text")


@pytest.mark.parametrize(
    ("name", "content"),
    [("blank.csv", "id,text,body\n1,,Nice day\n2, ,See you\n"), ("archive.json", '[{"tweet": {"body": "Nice day"}}]')],
)
def test_a_column_without_any_text_is_an_error(name, content):
    with pytest.raises(DataError, match=r"has no text in any row.*--text-column.*body'"):
        posts(save(name, content))


def test_text_may_begin_late():
    assert posts(save("late.csv", "id,text\n" + "1,\n" * 2500 + "2,Nice day\n"))[-1] == "Nice day"


def test_a_post_that_was_saved_as_a_formula_is_read_as_typed():
    typed = ["Nice day", "=( Zorbs are late.", "=) see you"]
    book = openpyxl.Workbook()
    for cell in ["text", *typed]:
        book.active.append([cell])
    book.save("without-results.xlsx")
    pd.DataFrame({"text": typed}).to_excel("with-zeros.xlsx", index=False, engine="xlsxwriter")
    assert posts("without-results.xlsx") == posts("with-zeros.xlsx") == typed


def test_a_formula_gives_its_result_and_an_error_is_counted_as_empty(caplog):
    with xlsxwriter.Workbook("errors.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(1, 1, ["id", 1, 2, 3])
        sheet.write(1, 2, "text")
        for row, (formula, result) in enumerate([("=-Zorbs", "#NAME?"), ("=NA()", "#N/A"), ('="a"&"b"', "ab")], 2):
            sheet.write_formula(row, 2, formula, None, result)
    assert posts("errors.xlsx") == ["=-Zorbs", "", "ab"]
    assert "1 empty in 'text'" in caplog.text


def test_half_an_emoji_is_replaced_and_counted(caplog):
    lines = [r'{"text": "cut \ud83d"}', r'{"text": "whole \ud83d\ude00"}']
    for path in (save("cut.jsonl", "\n".join(lines)), save("cut.json", f"[{','.join(lines)}]")):
        assert posts(path) == ["cut \ufffd", "whole \U0001f600"]
    assert caplog.text.count("1 with half a character replaced") == 2


def test_a_folder_of_parquet_parts_has_the_columns_of_them_all(tmp_path):
    parts = {"day=1": {"text": ["a"], "n": pa.array([1], pa.int32())}, "day=2": {"text": ["b"], "n": [2], "new": [0.5]}}
    for name, columns in parts.items():
        (tmp_path / "posts.parquet" / name).mkdir(parents=True)
        pq.write_table(pa.table(columns), f"posts.parquet/{name}/part-0.snappy.parquet")
    save("posts.parquet/_SUCCESS", "")
    save("posts.parquet/.part-0.crc", "x")
    expected = [{"text": "a", "n": 1, "day": 1, "new": None}, {"text": "b", "n": 2, "day": 2, "new": 0.5}]
    assert rows("posts.parquet") == rows("posts.parquet/*/*.parquet") == expected
    assert rows("posts.parquet/day=1/part-0.snappy.parquet") == [{"text": "a", "n": 1}]


def test_a_folder_a_glob_and_a_list_read_text_parts_in_order(tmp_path, caplog):
    (tmp_path / "parts").mkdir()
    names = [save("parts/1.csv", "id,text\n1,a\n\n"), save("parts/2.csv", ""), save("parts/3.jsonl", '{"text": "b"}')]
    assert rows("parts") == rows("parts/*") == rows(names) == [{"id": "1", "text": "a"}, {"id": None, "text": "b"}]
    assert posts("parts") == ["a", "b"]
    assert "Read 2 rows of parts, using 'text'; 1 blank and skipped" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("2.csv", "id\n1\n", "no column 'text'"), ("2.csv", "tweet\nb\n", "Rename"), ("2.dat", "b", "the format")],
)
def test_a_part_that_does_not_fit_is_never_left_out(name, content, cause):
    save("1.csv", "text\na\n")
    save(name, content)
    with pytest.raises(DataError, match=cause) as caught:
        posts("*")
    assert name in str(caught.value)


def test_a_data_frame_reads_like_a_file():
    frame = pd.DataFrame({"Text": ["a", None, 7], 0: pd.array([1, None, 0], "Int64")}, index=[9, 9, 3])
    assert read_columns(frame, ["text", "0"]).to_dict("list") == {"text": ["a", "", "7"], "0": ["1", "", "0"]}
