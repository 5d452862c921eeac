import bz2
import gzip
import json
import lzma
import re
from datetime import date

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mtlhate.errors import DataError
from mtlhate.tables import Table, TableOptions, read_columns, texts

WANTED = {"text": "text", "label": "label"}
POST = ("text", "tweet", "post")
CLEAN = 'text,label\n"Zorbs are late, again",rude\n"a ""café""\non Mars",fine\n'
ROWS = [["Zorbs are late, again", "rude"], ['a "café"\non Mars', "fine"]]
RECORDS = [dict(zip(WANTED, row, strict=True)) for row in ROWS]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def read(path, columns=WANTED, **options):
    return read_columns(path, columns, **options).to_numpy().tolist()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


SAME_TABLE = {
    "clean.csv": CLEAN,
    "capitals.CSV": CLEAN,
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": re.sub(r"(label|rude|fine)\n", "\\1\r\n", CLEAN),
    "cr.csv": re.sub(r"(label|rude|fine)\n", "\\1\r", CLEAN),
    "no-final-newline.csv": CLEAN.rstrip(),
    "semicolon.csv": 'sep=;\ntext;label\nZorbs are late, again;rude\n"a ""café""\non Mars";fine\n',
    "tab.csv": 'text\tlabel\nZorbs are late, again\trude\n"a ""café""\non Mars"\tfine\n',
    "title.csv": "Posts of March,\nExported by,Ann\n\n" + CLEAN,
    "empty-rows.csv": CLEAN.replace("rude\n", "rude\n\n,\n,,,\n  \n") + "\n",
    "header-spelling.txt": CLEAN.replace("text,label", " Text\xa0,LABEL "),
    "zipped.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "lines.json": JSON_LINES,
    "zipped.jsonl.GZ": gzip.compress(JSON_LINES.encode()),
    "array.json": json.dumps(RECORDS, indent=2),
    "array.jsonl": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"count": 2, "tags": ["a"], "data": RECORDS}),
    "keyed.json": json.dumps(dict(enumerate(RECORDS))),
    "deeply-wrapped.json": json.dumps({"meta": {"page": 1}, "result": {"count": 2, "posts": RECORDS}}),
    "wrapped-under-a-wanted-name.json": json.dumps({"text": RECORDS}),
    "pandas-default.json": pd.DataFrame(RECORDS).to_json(),
    "pandas-table.json": pd.DataFrame(RECORDS).to_json(orient="table"),
    "lists.json": json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
    "pipe.csv": 'text|label\nZorbs are late, again|rude\n"a ""café""\non Mars"|fine\n',
    "declared.csv": 'sep=~\r\ntext~label\nZorbs are late, again~rude\n"a ""café""\non Mars"~fine\n',
    "zipped.csv.bz2": bz2.compress(CLEAN.encode()),
    "zipped.csv.xz": lzma.compress(CLEAN.encode()),
    "zipped.jsonl.zst": pa.compress(JSON_LINES.encode(), "zstd", asbytes=True),
    "two-members.jsonl.gz": b"".join(gzip.compress(line.encode()) for line in JSON_LINES.splitlines(keepends=True)),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_each_spelling_of_a_table_reads_the_same(save, name):
    assert read(save(name, SAME_TABLE[name])) == ROWS


REFUSED = {
    "extra-field.csv": ("text,label\na,1\nb, c,0\n", "line 3: the header has 2 fields and this row has 3"),
    "short-row.csv": ('Title\ntext,label\n"a\nb",1\nc\n', "line 5: the header has 2 fields and this row has 1"),
    "unclosed.csv": ('text,label\na,1\n"b,0\nc,1\n', "line 3: .* never closed.*`quoted: false`.*`--no-quoted`"),
    "closed-mid-field.csv": ('text,label\n"a,1\n"b",0\n', "line 2: .* does not close at the end of a field"),
    "closed-by-chance.csv": ('id,text,label\n1,"a,1\n2,b,0\n3,c 6",1\n', "line 2: .* closes on line 4"),
    "closed-by-chance.tsv": ('text\tlabel\n"a\nb"\tok\n"c\tok\nd"\tno\n', "line 4: .* closes on line 5"),
    "closed-elsewhere.csv": ('text,label\n"a,1\nb,0"\n', "line 2: .*`--no-quoted`"),
    "latin.csv": (b"text,label\n" + b"a,1\n" * 5000 + b"caf\xe9,0\n", "line 5002: .*`--encoding`.*cp1252.*utf-16"),
    "latin.json": (b'[\n{"text": "caf\xe9"}]', "line 2: .*`encoding:`"),
    "no-column.csv": ("Title\nbody;label\na;1\nb;0\n", "no column 'text'. Its columns are: 'body', 'label'"),
    "twice.csv": ("text,label,Text\na,1,b\n", "several columns that could be 'text'.*Rename"),
    "empty.csv": ("", "is empty"),
    "blank.csv": ("\ufeff\n\n", "is empty"),
    "blank.json": ("\n", "is empty"),
    "plain.csv.gz": (CLEAN, "may be damaged"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-12], "cut short"),
    "cut.csv.bz2": (bz2.compress(CLEAN.encode())[:-12], "cut short"),
    "cut.csv.xz": (lzma.compress(CLEAN.encode())[:-12], "cut short"),
    "cut.jsonl.zst": (pa.compress(JSON_LINES.encode(), "zstd", asbytes=True)[:-5], "cut short"),
    "plain.csv.zst": (CLEAN, "may be damaged"),
    "cut.csv.lz4": (pa.compress(CLEAN.encode(), "lz4", asbytes=True)[:-12], "cut short"),
    "splits.json": (json.dumps({"train": RECORDS, "test": RECORDS}), "'train', 'test'.*`--sheet`"),
    "fake.parquet": (CLEAN, "not a Parquet file"),
    "fake.xlsx": (CLEAN, "not an xlsx workbook"),
    "notes.doc": (CLEAN, "must end in .csv"),
    "broken.jsonl": (JSON_LINES + '{"text": \n', "line 3: not valid JSON"),
    "broken.json": ('[\n{"text": "a"},\n]', "line 2: not valid JSON"),
    "list.jsonl": (JSON_LINES + "[1]\n", "line 3: each line must be one JSON object"),
    "strings.json": ('["a"]', "item 1 must be a JSON object"),
    "deep.jsonl": ("[" * 100_000, "line 1: .* nested too deeply"),
    "nested.jsonl": ('{"text": ["a"], "label": 1}', "column 'text' holds lists or objects"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_gets_one_line_that_names_the_cause(save, name):
    content, message = REFUSED[name]
    with pytest.raises(DataError, match=message) as caught:
        read(save(name, content))
    assert name in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_missing_file_and_an_empty_folder_are_told_apart(tmp_path):
    with pytest.raises(DataError, match="does not exist"):
        Table(tmp_path / "posts.csv", ["text"])
    with pytest.raises(DataError, match="is empty"):
        Table(tmp_path, ["text"])


def test_a_giant_line_and_a_runaway_quote_are_refused(save):
    with pytest.raises(DataError, match="line 2: the line is longer than 10,000,000"):
        read(save("giant.csv", "text,label\n" + "a" * 10_000_001))
    with pytest.raises(DataError, match=r"line 2: .* not closed after 10,000,000"):
        read(save("runaway.csv", 'text,label\n"' + ("a" * 10_000 + ",1\n") * 1001))


def test_a_file_without_a_header_does_not_leak_whole_posts(save):
    with pytest.raises(DataError, match="no column 'text'") as caught:
        read(save("posts.csv", "Zorbs never return the library books they borrow,1\n"))
    assert "borrow" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_a_named_encoding_is_used(save, encoding):
    assert read(save("posts.csv", CLEAN.encode(encoding)), encoding=encoding) == ROWS


def test_an_unknown_encoding_is_named(save):
    with pytest.raises(DataError, match="Unknown encoding 'klingon'"):
        read(save("posts.csv", CLEAN), encoding="klingon")


def test_cells_stay_as_written(save):
    cells = ["null", "NA", "1e5", "007", "1234567890123456789", " spaced ", "a\rb", "x" * 200_000]
    path = save("posts.csv", "text,label\n" + "".join(f'"{cell}",\n' for cell in cells))
    assert read(path) == [[cell, ""] for cell in cells]


def test_unquoted_reading_keeps_quotes(save):
    path = save("posts.tsv", 'text\tlabel\n"so" they say\t1\n"open\t0\n')
    assert read(path, quoted=False) == [['"so" they say', "1"], ['"open', "0"]]


@pytest.mark.parametrize("post", ["hello\nwell, there", "we won\nabout 1,000"])
def test_a_real_line_break_is_not_taken_for_merged_rows(save, post):
    assert read(save("posts.csv", f'label,text\n1,"{post}"\n')) == [[post, "1"]]


def test_one_column_keeps_its_commas_and_its_empty_posts(save):
    path = save("posts.csv", 'text\nyes, well; no\n\n""\n"a, b"\n')
    assert read(path, {"text": "text"}) == [["yes, well; no"], [""], ["a, b"]]


@pytest.mark.parametrize(("header", "name"), [("tweet,Text", "Text"), ("id,TWEET", "TWEET")])
def test_the_first_name_wins_or_else_the_only_other(save, header, name):
    assert Table(save("posts.csv", header), [POST]).names == [name]


@pytest.mark.parametrize("content", ["id,tweet,post\n", "id,kind,words\n1,post,hello\n2,reply,hi\n"])
def test_several_or_no_alternatives_list_the_columns(save, content):
    with pytest.raises(DataError, match="Its columns are: 'id', "):
        Table(save("posts.csv", content), [POST])


@pytest.mark.parametrize("name", ["posts.csv", "posts.jsonl", "posts.parquet", "posts.xlsx"])
def test_batches_have_exactly_the_size_asked(tmp_path, save, name):
    posts = [f"post {number}" for number in range(10)]
    save("posts.csv", "\n".join(["text", *posts]))
    save("posts.jsonl", "\n".join(json.dumps({"text": post}) for post in posts))
    pq.write_table(pa.table({"text": pa.array(posts).dictionary_encode()}), tmp_path / "posts.parquet", 3)
    workbook(tmp_path / "posts.xlsx", Posts=[[cell] for cell in ["text", *posts]])
    table = Table(tmp_path / name, ["text"])
    assert [texts(chunk, "text") for chunk in table.batches(4)] == [posts[:4], posts[4:8], posts[8:]]
    assert [len(chunk) for chunk in table.batches(5)] == [5, 5]


def test_values_of_any_type_become_texts(save):
    lines = [json.dumps({"text": value}) for value in [1, 1.0, 0.5, True, None, "NA", 2**70]]
    path = save("posts.jsonl", "\n".join([*lines, "{}"]))
    [chunk] = Table(path, ["text"]).batches(10)
    assert texts(chunk, "text") == ["1", "1", "0.5", "true", "", "NA", str(2**70), ""]


def test_read_columns_gives_renamed_arrow_strings(tmp_path):
    path = tmp_path / "posts.parquet"
    pq.write_table(pa.table({"Body": ["a", None], "other": [[1], [2]], "class": [1.0, float("nan")]}), path)
    frame = read_columns(path, {"label": "class", "text": "body", "group": "body"})
    assert frame.to_dict("list") == {"label": ["1", ""], "text": ["a", ""], "group": ["a", ""]}
    assert all(dtype.storage == "pyarrow" for dtype in frame.dtypes)


def test_an_object_keyed_by_id_gets_an_id_column(save):
    [chunk] = Table(save("posts.json", '{"007": {"text": "a"}}'), ["text"]).batches(10)
    assert chunk.to_pylist() == [{"id": "007", "text": "a"}]


def test_the_sheet_with_the_columns_is_read(tmp_path):
    posts = [["Posts of March"], [], ["Text", "label", "day"], ["a", 1, date(2024, 3, 1)], [], [7, 0]]
    path = workbook(tmp_path / "posts.XLSX", Notes=[["Read me"]], Posts=posts)
    assert read(path, WANTED | {"day": "day"}) == [["a", "1", "2024-03-01"], ["7", "0", ""]]


def test_of_two_sheets_with_the_columns_one_must_be_named(tmp_path):
    path = workbook(tmp_path / "posts.xlsx", March=[["text"], ["a"]], April=[["text"], ["b"]])
    with pytest.raises(DataError, match=r"several places: 'March', 'April'.*`--sheet`"):
        Table(path, ["text"])
    with pytest.raises(DataError, match=r"no sheet 'May'\. Choose from: 'March', 'April'"):
        Table(path, ["text"], TableOptions(sheet="May"))
    assert read(path, ["text"], sheet="april") == [["b"]]
