import csv
import io
import json
import os
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mtlhate.errors import DataError, OutputError
from mtlhate.tables import Table, check_output, read_columns, workbook, write_table
from mtlhate.tables.delimited import FORMULA

SUFFIXES = [".csv", ".tsv.gz", ".json", ".jsonl", ".jsonl.zst", ".csv.xz", ".tsv.LZ4", ".parquet", ".xlsx"]
FORMULAS = ["=1+1", "+cmd", "-2+3", "@zorb hello", "\tx", "\rx", "{=A1}"]

quick = settings(derandomize=True, database=None, deadline=None, max_examples=25)
posts = st.text(st.sampled_from(',;\t"\r\n \0a1é') | st.characters(codec="utf-8"), max_size=12)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | posts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(posts, inner, max_size=2),
    max_leaves=3,
)


def copy(source, target, rows=2):
    """Pass a table on as a job does, each chunk parked as an Arrow file on the way."""

    def parked(chunk):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, chunk.schema) as writer:
            writer.write_table(chunk)
        return pa.ipc.open_file(sink.getvalue()).read_all()

    write_table(target, map(parked, Table(source, ["text"]).batches(rows)), source=source)
    return target


def csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def json_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
@quick
@given(st.lists(posts.map("post{}".format), min_size=1, max_size=5))
@example(["<r>a & b</r>", "_x000D_", " 007 ", "null"])
def test_posts_come_back_as_written(tmp_path_factory, suffix, written):
    path = tmp_path_factory.mktemp("posts") / f"posts{suffix}"
    table = pa.table({"id": range(len(written)), "text": written, "label": written})
    write_table(path, [table.slice(0, 2), table.slice(2)])
    assert read_columns(path, {"text": "text"})["text"].tolist() == written


@quick
@given(st.lists(st.fixed_dictionaries({"text": posts}, optional={"a": json_values, "b": json_values}), min_size=1))
@example([{"text": "", "a": value} for value in [1, 1.0, True, "1", None, 2**64, "@date 2024-01-01"]] + [{"text": ""}])
def test_json_values_come_back_exactly(tmp_path_factory, records):
    folder = tmp_path_factory.mktemp("records")
    array = copy(json_lines(folder / "in.jsonl", records), folder / "out.json")
    assert json.dumps(json.loads(array.read_bytes()), sort_keys=True) == json.dumps(records, sort_keys=True)


def test_late_keys_and_types_reach_every_format(tmp_path):
    records = [{"id": 1234567890123456789, "text": "a"}] * 1500 + [{"id": "x", "text": "b", "late": {"k": [1]}}]
    source = json_lines(tmp_path / "in.jsonl", records)
    assert copy(source, tmp_path / "out.jsonl", 700).read_text() == source.read_text()
    rows = csv_rows(copy(source, tmp_path / "out.csv", 700))
    assert rows[:2] == [["id", "text", "late"], ["1234567890123456789", "a", ""]]
    assert rows[-1] == ["x", "b", '{"k": [1]}']
    stored = pq.read_table(copy(source, tmp_path / "out.parquet", 700)).to_pylist()
    assert stored[-1] == {"id": "x", "text": "b", "late": '{"k": [1]}'}


def test_json_numbers_stay_numbers_in_parquet(tmp_path):
    records = [
        {"text": "a", "share": 1, "count": 5, "flag": True, "id": 2**53 + 1},
        {"text": "b", "share": 0.5, "count": None, "flag": None, "id": 0.5},
        {"text": "c", "share": 0},
    ]
    stored = pq.read_table(copy(json_lines(tmp_path / "in.jsonl", records), tmp_path / "out.parquet"))
    assert stored.schema.types[1:4] == [pa.float64(), pa.int64(), pa.bool_()]
    assert list(stored.to_pydict().values())[1:] == [
        [1, 0.5, 0],
        [5, None, None],
        [True, None, None],
        [str(2**53 + 1), "0.5", None],  # a float would change the long integer
    ]


def test_workbook_cells_come_back_with_their_types(tmp_path):
    mixed = ["007", 7, 1.5, True, None, datetime(2024, 3, 1, 12, 30), time(9, 15), timedelta(hours=30)]
    rows = [("text", "mixed", "id", "when")] + [("a", cell, 10**14 + 1, datetime(2024, 3, 1)) for cell in mixed]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    written = openpyxl.load_workbook(copy(tmp_path / "in.xlsx", tmp_path / "out.xlsx")).active
    assert repr(list(written.values)) == repr(rows)


def test_parquet_types_are_kept_or_spelled_out(tmp_path):
    table = pa.table(
        {
            "text": pa.array(["a"]).dictionary_encode(),
            "id": [1234567890123456789],
            "score": pa.array([0.1], pa.float32()),
            "flag": [True],
            "limit": [float("inf")],
            "price": [Decimal("1.50")],
            "day": [date(1850, 1, 2)],
            "at": [datetime(2024, 3, 1, tzinfo=UTC)],
            "tags": [["x"]],
        }
    )
    source = tmp_path / "in.parquet"
    pq.write_table(table, source)
    moments = ["1.50", "1850-01-02", "2024-03-01 00:00:00+00:00"]
    assert pq.read_table(copy(source, tmp_path / "out.parquet")).equals(pq.read_table(source))
    row = csv_rows(copy(source, tmp_path / "out.csv"))[1]
    assert row == ["a", "1234567890123456789", "0.1", "true", "inf", *moments, '["x"]']
    record = json.loads(copy(source, tmp_path / "out.jsonl").read_text())
    assert list(record.values()) == ["a", 1234567890123456789, 0.1, True, None, *moments, ["x"]]
    _, cells = openpyxl.load_workbook(copy(source, tmp_path / "out.xlsx")).active.values
    assert cells == ("a", "1234567890123456789", 0.1, True, "inf", *moments, '["x"]')


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_unnamed_and_repeated_columns_survive(tmp_path, suffix):
    source = tmp_path / "in.csv"
    source.write_text(",note,text,note,note_2\n0,a,b,c,d\n")
    [chunk] = Table(copy(source, tmp_path / f"out{suffix}"), ["text"]).batches(10)
    repeat = "note_3" if suffix in (".json", ".jsonl", ".jsonl.zst", ".parquet") else "note"
    assert chunk.column_names == ["", "note", "text", repeat, "note_2"]
    assert [column[0].as_py() for column in chunk.columns] == ["0", "a", "b", "c", "d"]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_a_table_without_rows_keeps_its_header(tmp_path, suffix):
    source = tmp_path / "in.csv"
    source.write_text("id,text\n")
    [chunk] = Table(copy(source, tmp_path / f"out{suffix}"), ["text"]).batches(10)
    assert (chunk.column_names, len(chunk)) == (["id", "text"], 0)


@pytest.mark.parametrize("rows", [0, 1])
def test_parquet_keeps_its_types_without_rows_and_another_programs_opaque_type(tmp_path, rows):
    price = pa.array([b"\x00\xff"], pa.opaque(pa.binary(), "numeric", "PostgreSQL"))
    pq.write_table(pa.table({"text": ["a"], "count": [1], "price": price})[:rows], source := tmp_path / "in.parquet")
    assert pq.read_table(copy(source, tmp_path / "out.parquet")).equals(pq.read_table(source))


@pytest.mark.parametrize("name", ["a [1]*?.csv.gz", "s3:posts#1.jsonl", "s3:folder/a.csv"])
def test_a_file_name_is_never_a_pattern_or_an_address(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_table(Path(name), [pa.table({"text": ["a"]})])
    assert read_columns(name, ["text"])["text"].tolist() == ["a"]


def test_a_gzip_file_records_its_own_name_for_unpacking(tmp_path):
    write_table(tmp_path / "scored.csv.gz", [pa.table({"text": ["a"]})])
    assert (tmp_path / "scored.csv.gz").read_bytes()[10:].startswith(b"scored.csv\0")


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(tmp_path):
    numbers = ["-5", "+1.5", "-1,5", "-1e-05"]
    write_table(tmp_path / "out.csv", [pa.table({"=name": FORMULAS[:-1] + numbers})])
    expected = ["'=name", *(f"'{cell}" for cell in FORMULAS[:-1]), *numbers]
    assert csv_rows(tmp_path / "out.csv") == [[cell] for cell in expected]


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@quick
@given(st.lists(st.text("'=+-@\t 5a", max_size=4), min_size=1, max_size=5))
@example([*FORMULAS, "'=1", "''@zorb", "'tis", "-5", "'-5", "'"])
def test_our_csv_reads_back_as_the_original_and_holds_no_formula(tmp_path_factory, suffix, written):
    path = tmp_path_factory.mktemp("guarded") / f"out{suffix}"
    write_table(path, [pa.table({"text": written, "@id": range(len(written))})])
    assert read_columns(path, ["text", "@id"])["text"].tolist() == written
    assert copy(path, path.with_stem("again")).read_bytes() == path.read_bytes()
    with path.open(newline="") as file:
        cells = [row[0] for row in csv.reader(file, delimiter="," if suffix == ".csv" else "\t")]
    assert all(re.fullmatch(r"[+-]5+", cell) for cell in cells if cell.startswith(tuple("=+-@\t\r")))


@pytest.mark.parametrize(("suffix", "delimiter"), [(".csv", ","), (".tsv", "\t")])
@quick
@given(st.lists(st.none() | posts.filter(lambda post: not FORMULA.match(post)), min_size=1), st.integers(1, 2))
@example(["", None, 'a "b"', "a\rb"], 1)
def test_cells_are_quoted_as_pythons_csv_module_quotes_them(tmp_path_factory, suffix, delimiter, cells, width):
    path, names = tmp_path_factory.mktemp("quoted") / f"out{suffix}", ['a,\t"', "b"][:width]
    table = pa.table([pa.array(cells, pa.large_string())] * width, names=names)
    write_table(path, [table.slice(0, 2), table.slice(2)])
    csv.writer(expected := io.StringIO(), delimiter=delimiter).writerows([names, *([cell] * width for cell in cells)])
    assert path.read_bytes() == expected.getvalue().encode()


@quick
@given(st.lists(st.floats(-1, 1) | st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_numbers_in_a_csv_are_exact(tmp_path_factory, numbers):
    write_table(path := tmp_path_factory.mktemp("numbers") / "out.csv", [pa.table({"number": numbers})])
    assert [float(cell) for (cell,) in csv_rows(path)[1:]] == numbers


def test_a_csv_has_whole_numbers_in_digits_and_nothing_for_a_missing_one(tmp_path):
    columns = {"time": [1.7e12, 1.0], "score": [float("nan"), 0.5], "share": [None, 2.0], "flag": [None, False]}
    write_table(tmp_path / "out.csv", [pa.table(columns)])
    assert csv_rows(tmp_path / "out.csv")[1:] == [["1700000000000", "", "", ""], ["1", "0.5", "2", "false"]]


def test_a_csv_that_was_never_guarded_keeps_its_apostrophes(tmp_path):
    (tmp_path / "in.csv").write_text("text\n@zorb hello\n'@zorb is late' they said\n")
    assert read_columns(tmp_path / "in.csv", ["text"])["text"].tolist() == ["@zorb hello", "'@zorb is late' they said"]


@pytest.mark.parametrize("suffix", [".json", ".jsonl", ".parquet", ".xlsx"])
def test_other_formats_keep_formulas_unchanged(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    write_table(path, [pa.table({"text": FORMULAS})])
    assert read_columns(path, {"text": "text"})["text"].tolist() == FORMULAS
    if suffix == ".xlsx":
        assert {cell.data_type for cell in openpyxl.load_workbook(path).active["A"]} == {"s"}


def test_what_xlsx_cannot_hold_is_refused(tmp_path, monkeypatch):
    with pytest.raises(OutputError, match="Row 3, column 1 has over 32,767 characters"):
        write_table(tmp_path / "out.xlsx", [pa.table({"text": ["a" * 32_767, "a" * 32_768]})])
    monkeypatch.setattr(workbook, "MAX_ROWS", 3)
    with pytest.raises(OutputError, match="over 3 rows"):
        write_table(tmp_path / "out.xlsx", [pa.table({"text": ["a", "b", "c"]})])
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_leaves_the_earlier_output_alone(tmp_path, suffix):
    def chunks():
        yield pa.table({"text": ["a"]})
        raise DataError("bad row")

    path = tmp_path / f"out{suffix}"
    path.write_text("earlier")
    with pytest.raises(DataError, match="bad row"):
        write_table(path, chunks())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_the_input_is_never_replaced(tmp_path, link):
    source = target = tmp_path / "in.csv"
    source.write_text("text\na\n")
    if link:
        link(source, target := tmp_path / "link.csv")
    with pytest.raises(OutputError, match="is the input file"):
        copy(source, target)
    assert source.read_text() == "text\na\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [(".", "is a folder"), ("out.pdf", "must end in"), ("out.xlsx.gz", "must end in"), ("file/a.csv", "not a folder")],
)
def test_a_bad_output_is_refused_in_advance(tmp_path, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match=message):
        check_output(tmp_path / name)


def test_a_read_only_folder_is_refused_in_advance(tmp_path):
    tmp_path.chmod(0o555)
    if os.access(tmp_path, os.W_OK):
        pytest.skip("this user may write anywhere")
    with pytest.raises(OutputError, match="not writable"):
        check_output(tmp_path / "new" / "out.csv")
