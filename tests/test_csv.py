"""CSV and text: `decode_csv`, and the datasets of lines, rows and fixed-length records."""

import csv
import gzip
import io
import random
import tracemalloc
import zlib

import numpy as np
import pytest

import headrace as tf
from headrace._src.formats import compression, text_lines
from headrace._src.ops.io.csv_parser import Splitter

pytestmark = pytest.mark.usefixtures("eager")

CsvDataset = tf.data.experimental.CsvDataset
make_csv_dataset = tf.data.experimental.make_csv_dataset
Invalid = tf.errors.InvalidArgumentError

CLEAN = 'id,größe,note\n1,2.5,plain\n2,-1000.0,"a, ""b""\nc"\n3,,é\n'
ROWS = [(1, 2.5, b"plain"), (2, -1000, b'a, "b"\nc'), (3, 0, "é".encode())]
DEFAULTS = [0, 0.0, ""]
SAVED_FORMS = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "lone cr": CLEAN.replace("\n", "\r").encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big end": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "no last newline": CLEAN.strip().encode(),
    "empty last rows": (CLEAN + ",,\r\n\n,,\n \n").encode(),
    "quoted numbers": CLEAN.replace("1,2.5", '"1"," 2.5"').encode(),
}


@pytest.fixture
def write(tmp_path):
    def write(data, name="table.csv"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return str(tmp_path / name)

    return write


def rows_of(dataset):
    return list(dataset.as_numpy_iterator())


def by_lines(path):
    lines = tf.data.TextLineDataset(path).skip(1)
    return rows_of(lines.map(lambda line: tuple(tf.io.decode_csv(line, DEFAULTS))))


def by_reader(path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        names = v1.FIFOQueue(1, tf.string)
        session.run(names.enqueue(path))
        lines = v1.TextLineReader(1).read_up_to(names, 99).values
        return list(zip(*session.run(v1.decode_csv(lines, DEFAULTS)), strict=True))


def by_rows(path):
    return rows_of(CsvDataset(path, DEFAULTS, header=True))


def by_names(path):
    (batch,) = rows_of(make_csv_dataset(path, 99, num_epochs=1, shuffle=False))
    assert list(batch) == ["id", "größe", "note"]
    return list(zip(*batch.values(), strict=True))


@pytest.mark.parametrize("read", [by_lines, by_reader, by_rows, by_names])
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_as_people_save_it(write, read, form):
    assert read(write(SAVED_FORMS[form])) == ROWS


@pytest.mark.parametrize("read", [by_rows, by_names])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b;c\n1;2,5;x\n", r"line [12], column \d: .*field_delim=';'"),
        ("a\tb\tc\n1\t2\tx\n", r"line [12], column 2: .*field_delim='\\t'"),
        ("Sales in May\na,b,c\n1,2,x\n", r"line [12], column \d: .*title"),
        ("# By: me\n# On: Monday\na,b,c\n1,2,x\n", r"line [12], column 2: .*comment"),
        ("Sales,,\na,b,c\n1,2,x\n", r"line [12], column \d: .*title"),
        ("sep=;\na;b;c\n1;2;x\n", r"line 1, column \d: .*Excel"),
        ("a,b,c\n1,2,x\n1,2,5,x\n", "line 3, column 4: .*decimal commas"),
        ('a,b,c\n1,2,"x\ny"\n\n1,"2,5",x\n', "line 5, column 2: .*decimal comma"),
        ('a,b,c\n1,2,x\n1,2,"x\n3,4,y\n', "line 3, column 3: .*does not close.*16 MiB"),
        ('a,b,c\n1,2,5" disk\n', "line 2, column 3: .*use_quote_delim=False"),
        ("a,b,c\n1,2,x\n1,2\n", "line 3, column 3: .*cut short"),
        ("a,b,c\n1,2,x\n".encode("utf-16-le"), r"line \d, column \d: .*UTF-16"),
    ],
)
def test_an_ambiguous_file_is_explained(write, read, text, message):
    with pytest.raises((Invalid, ValueError), match=f"table.csv, {message}"):
        read(write(text))


@pytest.mark.parametrize("read", [by_lines, by_reader])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b;c\r\n1;2,5;x\r\n", "line 2, column 3: .*field_delim=';'"),
        ("Sales\na,b,c\n1,2,x\n", "line 2, column 1: .*title"),
        ('a,b,c\n1,2,"x\ny"\n1,"2,5","x\nz"', "line 4, column 2: .*decimal comma"),
        ("a,b,c\n1,2,x\na,b,c\n", "line 1 or 3, column 1: .*header"),
        ("a,b,c\n1,2,x\n\n1,2,x\n", "line 3, column 2: .*empty line"),
    ],
)
def test_decode_csv_finds_the_line_that_a_reader_gave(write, read, text, message):
    with pytest.raises(Invalid, match=f"table.csv, {message}"):
        read(write(text))


def test_a_line_is_found_in_a_later_block_after_shuffling(write):
    path = write("1,2,x\n" * 99_999 + "1,2\n" + "1,2,x\n" * 99_999)
    batches = tf.data.TextLineDataset(path).shuffle(200_000).batch(200_000)
    with pytest.raises(Invalid, match=r"table.csv, line 100000, column 3: .*cut short"):
        tf.io.decode_csv(next(iter(batches)), DEFAULTS)


def test_a_title_above_columns_of_text(write):
    with pytest.raises(Invalid, match=r"line 1, column 2: .*title"):
        rows_of(CsvDataset(write("Friends\nname,town\nAda,Ely\n"), ["", ""], header=True))


def test_a_mark_of_absence_among_numbers(write):
    path = write("n\n1\nn/a\n")
    with pytest.warns(UserWarning, match="line 3, column 1: .*na_value='n/a'"):
        assert make_csv_dataset(path, 1).element_spec["n"].dtype == tf.string
    assert make_csv_dataset(path, 1, na_value="n/a").element_spec["n"].dtype == tf.int32


def test_names_that_repeat(write):
    with pytest.raises(ValueError, match="line 1, column 4: column 2 is named '' too"):
        make_csv_dataset(write("Who,,Where,\na,b,c,d\n"), 1)


def test_a_header_in_another_encoding(write):
    path = write("id,größe\n1,2\n".encode("cp1252"))
    with pytest.raises(ValueError, match=r"table.csv, line 1, column 2: .*cp1252"):
        make_csv_dataset(path, 1)
    assert list(make_csv_dataset(path, 1, encoding="cp1252").element_spec) == ["id", "größe"]


@pytest.mark.parametrize("seed", range(20))
def test_what_pythons_csv_module_writes(write, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(compression, "BLOCK_BYTES", rng.choice([5, 64, 4096]))
    delimiter, letters = rng.choice(",;\t^]"), rng.choice(["ab_", 'ab,;"\n é'])
    rows = [
        (rng.randrange(-(2**63), 2**63), "".join(rng.choices(letters, k=n % 5)), rng.random())
        for n in range(rng.randrange(1, 60))
    ]
    text, ending = io.StringIO(), rng.choice(["\n", "\r\n"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending).writerows(rows)
    path = write(gzip.compress(text.getvalue().encode()))
    dataset = CsvDataset(path, [tf.int64, "", tf.float64], "GZIP", field_delim=delimiter)
    assert rows_of(dataset) == [(n, word.encode(), x) for n, word, x in rows]


def test_splitting_many_rows_agrees_with_splitting_each():
    rng, splitter, regular = random.Random(0), Splitter(b",", True), 0
    pieces = [b"a", b",", b",", b'"', b'"a"', b'""', b"\n", b"\r", b'","']
    for _ in range(20_000):
        rows = [b"".join(rng.choices(pieces, k=rng.randrange(4))) for _ in range(rng.randint(1, 3))]
        if found := splitter.all_fields(rows):
            fields, width = found
            each = [splitter.fields(row) for row in rows]
            assert [fields[n : n + width] for n in range(0, len(fields), width + 1)] == each
            regular += 1
    assert regular > 2000


@pytest.mark.parametrize("seed", range(4))
def test_each_bad_row_is_one_error(write, monkeypatch, seed):
    monkeypatch.setattr(compression, "BLOCK_BYTES", 100)
    rng = random.Random(seed)
    rows = [rng.choice([f"{n},0"] * 5 + ["x,1", "1", ",1", '1,"2"3', "1,2,3"]) for n in range(200)]
    iterator = iter(CsvDataset(write("\n".join(rows)), [tf.int32, tf.int32]))
    for number, row in enumerate(rows):
        if row.endswith(",0"):
            assert next(iterator)[0] == number
        else:
            with pytest.raises(Invalid, match=f"line {number + 1}, column"):
                next(iterator)
    assert next(iterator, None) is None


def test_decode_csv():
    lines = [["\ufeff1, 2.5 ,x\r"], ['NA,0x10,""']]
    columns = tf.io.decode_csv(lines, [[7], [], ["-"]], na_value="NA")
    assert [x.numpy().tolist() for x in columns] == [[[1], [7]], [[2.5], [16]], [[b"x"], [b"-"]]]
    (picked,) = tf.io.decode_csv(["a,1", 'b,2,"c'], [0], use_quote_delim=False, select_cols=[1])
    assert picked.numpy().tolist() == [1, 2]
    for line, message in [
        ("1_0,1", "column 1: '1_0' is not a valid int32"),
        ("2147483648,1", "too large"),
        ("1.5,1", "write 0.0"),
        ("1,?", "na_value='\\?'"),
        ("1,", "column 2: .*required"),
        ("1;2", "field_delim=';'"),
    ]:
        with pytest.raises(Invalid, match=f"record 1, .*{message}"):
            tf.io.decode_csv(["0,0", line], [[0], []])


def test_a_float_that_overflows_is_infinite(write):
    assert rows_of(CsvDataset(write("1e60\n-1e999\n"), [0.0]).prefetch(1)) == [
        (np.inf,),
        (-np.inf,),
    ]


def test_choosing_columns(write):
    path = write("1,2,3\n4,5,6\n")
    assert rows_of(CsvDataset(path, [0], select_cols=[1])) == [(2,), (5,)]
    assert rows_of(CsvDataset(path, [0, 0], exclude_cols=[1])) == [(1, 3), (4, 6)]
    assert rows_of(CsvDataset(write("1\n\n2\n"), [9])) == [(1,), (9,), (2,)]
    for options in ({"select_cols": [1, 0]}, {"select_cols": [0]}, {"field_delim": "ab"}):
        with pytest.raises(Invalid):
            CsvDataset(path, [0, 0], **options)


def test_make_csv_dataset(write):
    header = "a,big,x,huge,none,word\n"
    path = write(header + "1,3000000000,1,1e39,,v\n2,1,nan,1,?,w\n", "0.csv")
    write(header + "3,1,.5,1,,\n", "1.csv")
    pattern = path.replace("0.csv", "*.csv")
    features, label = make_csv_dataset(pattern, 2, label_name="a", na_value="?").element_spec
    names = [spec.dtype.name for spec in (label, *features.values())]
    assert names == ["int32", "int64", "float32", "float64", "string", "string"]
    assert label.shape == [2]
    picked = make_csv_dataset(pattern, 4, select_columns=["x", 0], num_epochs=2)
    assert list(picked.element_spec) == ["a", "x"]
    assert sorted(np.concatenate([batch["a"] for batch in picked])) == [1, 1, 2, 2, 3, 3]
    write("a,b\n1,2\n", "2.csv")
    with pytest.raises(ValueError, match=r"\.csv has the columns"):
        make_csv_dataset(pattern, 2)
    options = {"header": False, "num_epochs": 1, "ignore_errors": True}
    (batch,) = make_csv_dataset(write("1\nx\n1\n"), 9, ["n"], [tf.int32], **options)
    assert batch["n"].numpy().tolist() == [1, 1]


def test_a_quote_is_followed_only_to_the_limit(write, monkeypatch):
    monkeypatch.setattr(text_lines, "MAX_QUOTED_BYTES", 20)
    dataset = CsvDataset(write('0,"open\n' + "1,x\n" * 9 + '2,shut"\n'), [0, ""])
    with pytest.raises(Invalid, match=r"line 1, column 2: .*does not close"):
        rows_of(dataset)
    assert rows_of(dataset.ignore_errors()) == [(1, b"x")] * 9


def test_memory_does_not_grow_with_the_file(write, monkeypatch):
    monkeypatch.setattr(compression, "BLOCK_BYTES", 4096)
    peaks = []
    for count in (2000, 2000, 20_000):
        dataset = CsvDataset(write('1,2.5,"some text"\n' * count), DEFAULTS).batch(500)
        tracemalloc.start()
        assert sum(len(batch[0]) for batch in dataset) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]


@pytest.mark.parametrize(
    ("kind", "compress"), [(None, bytes), ("GZIP", gzip.compress), ("ZLIB", zlib.compress)]
)
def test_lines_and_fixed_length_records(write, kind, compress):
    path = write(compress(b"<a\r\n\nb\rc\n\n>"), "text")
    assert rows_of(tf.data.TextLineDataset(path, kind)) == [b"<a", b"", b"bc", b"", b">"]
    records = tf.data.FixedLengthRecordDataset([path] * 2, 3, 1, 1, compression_type=kind)
    assert rows_of(records) == [b"a\r\n", b"\nb\r", b"c\n\n"] * 2
    iterator = iter(tf.data.FixedLengthRecordDataset(path, 10, compression_type=kind))
    assert len(next(iterator).numpy()) == 10
    with pytest.raises(tf.errors.DataLossError, match="not a whole number of records"):
        next(iterator)


def test_the_wrong_compression(write):
    with pytest.raises(Invalid, match="compression_type='GZIP'"):
        rows_of(tf.data.TextLineDataset(write(gzip.compress(b"a"))))
    with pytest.raises(tf.errors.DataLossError, match="not compressed with GZIP"):
        rows_of(tf.data.TextLineDataset(write("plain"), "GZIP"))


@pytest.mark.parametrize(
    "make",
    [
        tf.data.TextLineDataset,
        lambda paths: tf.data.FixedLengthRecordDataset(paths, 3),
        lambda paths: CsvDataset(paths, [0], header=True),
        lambda paths: make_csv_dataset(
            paths, 1, num_epochs=1, shuffle_seed=1, shuffle_buffer_size=9
        ),
    ],
)
def test_an_iterator_goes_on_from_a_checkpoint(write, tmp_path, monkeypatch, make):
    monkeypatch.setattr(compression, "BLOCK_BYTES", 16)
    paths = [write("".join(f"{n}\n" for n in range(10, 40)))] * 2
    first, second = iter(make(paths)), iter(make(paths))
    for _ in range(37):
        next(first)
    saved = tf.train.Checkpoint(iterator=first).save(tmp_path / "saved")
    tf.train.Checkpoint(iterator=second).restore(saved).assert_consumed()
    rest = list(map(repr, first))
    assert len(rest) > 20 and list(map(repr, second)) == rest
