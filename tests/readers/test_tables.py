"""Text tables as people and loggers save them. Each must give the clean file's numbers."""

import os
import pickle
import time
from pathlib import Path

import numpy as np
import pytest

import wavesim as ws
from wavesim.readers import MissingColumnError, ReadError, files, layout

T, Y = [0.0, 0.5, 1.0, 1.5], [1250.5, 980.25, -3.0, 12.125]
ROWS = "0.0,1250.5\n0.5,980.25\n1.0,-3\n1.5,12.125\n"
CLEAN = "t,y\n" + ROWS
SPACED, GERMAN = ROWS.replace(",", "  "), ROWS.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, saved_as="utf-8", **options):
        Path("log.csv").write_bytes(text if isinstance(text, bytes) else text.encode(saved_as))
        return ws.read_table("log.csv", **options)

    return read


def cases(**texts):
    return pytest.mark.parametrize("text", texts.values(), ids=texts)


@cases(
    clean=CLEAN,
    crlf=CLEAN.replace("\n", "\r\n"),
    cr=CLEAN.replace("\n", "\r"),
    doubled_cr=CLEAN.replace("\n", "\r\r\n"),
    no_final_newline=CLEAN.strip(),
    tabs=CLEAN.replace(",", "\t"),
    semicolons=CLEAN.replace(",", ";"),
    comma_and_tab=CLEAN.replace(",", ",\t"),
    padded=CLEAN.replace(",", " , "),
    spaces="  t   y\n" + SPACED,
    aligned_tabs="t\t\ty\n0.0\t\t1250.5\n0.5\t980.25\n1.0\t\t-3\n1.5\t12.125\n",
    tabs_and_spaces="t y\n0.0\t1250.5\n0.5 980.25\n1.0\t-3\n1.5\t12.125\n",
    markdown="| t | y |\n|---|---|\n"
    + "".join(f"| {t} | {y} |\n" for t, y in zip(T, Y, strict=True)),
    ruled="t     y\n----  ----\n" + SPACED + "----  ----\n",
    fenced="```csv\n" + CLEAN + "```\n",
    quoted='"t","y"\n"0.0","1250.5"\n"0.5","980.25"\n"1.0","-3"\n"1.5","12.125"\n',
    separator_line="sep=;\nt;y\n" + GERMAN,
    decimal_commas="t;y\n" + GERMAN,
    decimal_commas_and_tabs="t\ty\n" + GERMAN.replace(";", "\t"),
    decimal_commas_and_spaces="t y\n" + GERMAN.replace(";", " "),
    decimal_commas_in_quotes='t,y\n"0,0","1250,5"\n"0,5","980,25"\n1,-3\n"1,5","12,125"\n',
    thousands_commas=CLEAN.replace("1250.5", '"1,250.5"'),
    thousands_points="t;y\n" + GERMAN.replace("1250", "1.250"),
    thousands_spaces="t;y\n" + GERMAN.replace("1250", "1\u202f250"),
    thousands_apostrophes=CLEAN.replace("1250", "1'250"),
    fortran=CLEAN.replace("1250.5", "1.2505D+03").replace("-3", "-3."),
    minus_sign=CLEAN.replace("-", "\u2212"),
    brackets=CLEAN.replace("-3", "(3)"),
    units_in_cells="t,y\n" + ROWS.replace("\n", " mV\n"),
    units_in_every_cell="t,y\n" + ROWS.replace(",", " s,").replace("\n", " mV\n"),
    title="Cooling run 7\n\n" + CLEAN,
    title_with_comma="Run 7, March\n" + CLEAN,
    padded_title="Cooling run,\n,\n" + CLEAN,
    details="Logger,TC-08\nRate,2\nGain,1.5\nStart,2024-03-05\n" * 3 + CLEAN,
    block_of_details="Gain,Offset\n1.5,0\n\n" + CLEAN,
    comments="# by hand\n" + CLEAN.replace("1.0,", "# door opened, 3 s\n1.0,") + "# end\n",
    commented_header="# saved by numpy\n# t y\n" + SPACED,
    commented_header_of_csv="# t y\n" + ROWS,
    comment_below_header="t,y\n# first, cold\n" + ROWS,
    matlab="% t y\n" + SPACED,
    remark=CLEAN.replace("-3", "-3  # door, again"),
    remark_column=CLEAN.replace("-3", "-3,door"),
    remark_in_words="t y\n" + SPACED.replace("-3", "-3 door was open"),
    units_in_headings="T (s),Y [mV]\n" + ROWS,
    nested_brackets="t (s),y (W/(m K))\n" + ROWS,
    units_after_a_slash="t / s,y / mV\n" + ROWS,
    units_as_suffixes="t_s,y_mV\n" + ROWS,
    units_and_spaces="t (s) y (mV)\n" + SPACED,
    units_row="t,y\ns,mV\n" + ROWS,
    units_row_of_one="t,y\ns,1\n" + ROWS,
    odd_units_row="t,y\nfortnights,furlongs\n" + ROWS,
    groups="Clock,Sensors\nt,y\n" + ROWS,
    campbell='"TOA5","CR1000","1234"\n"t","y"\n"TS","mV"\n"","Avg"\n' + ROWS,
    labelled_header="Data:   t   y\n" + SPACED,
    blank_rows=CLEAN.replace("\n", "\n \n,\n"),
    empty_columns=",t,,y,\n" + "".join(f",{t},,{y},\n" for t, y in zip(T, Y, strict=True)),
    trailing_separators="t,y\n" + ROWS.replace("\n", ",\n"),
    index=",t,y\n" + "".join(f"{i},{T[i]},{Y[i]}\n" for i in range(4)),
    index_from_r='"t" "y"\n' + "".join(f'"{i + 1}" {T[i]} {Y[i]}\n' for i in range(4)),
    line_break_in_a_cell='t,y,note\n0,1250.5,"a\n1,2"\n0.5,980.25,\n1,-3,5" pipe\n1.5,12.125\n',
    line_break_in_a_heading='"t\n(s)","y\n(mV)"\n' + ROWS,
    total=CLEAN + "Total,2239.875\n",
    statistics=CLEAN + "\nMean,560\nStd Dev,640\nRows: 4\n",
    footer=CLEAN + "\nExported by Logger 2, page 1, of 1\nEnd of data\n",
    restart=CLEAN.replace("1.0,", "t,y\n1.0,"),
    subtotal=CLEAN.replace("1.0,", "Subtotal,2230.75\n1.0,"),
    padding=CLEAN + "\0" * 50,
)
def test_a_table_reads_as_the_clean_one(read, text):
    table = read(text)
    assert (table["t"].tolist(), table["y"].tolist()) == (T, Y)


@cases(plain=ROWS, spaces=SPACED, german=GERMAN, title="Run seven\n" + ROWS, note="# a\n" + ROWS)
def test_a_table_with_no_header_keeps_its_first_row(read, text):
    table = read(text)
    assert (table.has_header, table.columns) == (False, ("col1", "col2"))
    np.testing.assert_array_equal(table, np.column_stack([T, Y]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_headings_survive_their_encoding(read, encoding):
    table = read("Länge (µm);Température (°C)\n" + GERMAN, encoding)
    assert table.columns == ("Länge (µm)", "Température (°C)")
    assert table["température"].tolist() == Y


def test_other_code_pages(read):
    assert read("Время;Температура\n" + GERMAN, "cp1251")["время"].tolist() == T
    assert read("時間,温度\n" + ROWS, "shift_jis", encoding="shift_jis")["温度"].tolist() == Y


def test_single_columns_and_numeric_headings(read):
    assert read("y\n1,5\n2,25\n", decimal=",")["y"].tolist() == [1.5, 2.25]
    assert read("# counts\n1,5\n2,25\n")[1].tolist() == [5, 25]
    assert read("1.5\n2.25\n")[0].tolist() == [1.5, 2.25]
    assert read("t,0.1,0.2\n0,5,6\n1,7,8\n")["0.2"].tolist() == [6, 8]
    assert read("10,20\n1,2\n3,4\n", header=1)["20"].tolist() == [2, 4]


def test_columns_by_name_and_position(read):
    table = read("Time (s),T,t,Set point,Site,On\n0,1,2,3,Küche,true\n1,4,5,6,,FALSE\n")
    assert [table.index(k) for k in ("time", "time_s", "T", "t", "setpoint", -1)] == [
        0,
        0,
        1,
        2,
        3,
        5,
    ]
    assert (table["site"].tolist(), table["on"].tolist()) == (["Küche", ""], [1, 0])
    assert (table.shape, table.units[0], list(dict(table))[3]) == ((2, 6), "s", "Set point")
    table[0][0] = 9
    assert table[0][0] == 0
    with pytest.raises(KeyError, match=r"log.csv has no column 'Tme \(s\)'.*Did you mean 'Time"):
        table["Tme (s)"]
    with pytest.raises(MissingColumnError, match="no column 6"):
        table[6]
    with pytest.raises(ReadError, match="line 2, column 'Site': 'Küche' is not a number"):
        table.numbers("site")


def test_a_name_that_fits_two_columns_is_refused(read):
    with pytest.raises(MissingColumnError, match=r"could be 'T \(C\)' \(col1\) and 'T \(K\)'"):
        read("T (C),T (K)\n" + ROWS)["T"]
    assert read("Inside,,Outside,\nT,RH,T,RH\n1,2,3,4\n")["outside_rh"] == [4]


def test_gaps_are_nan(read):
    table = read(
        "t,y\n0,\n1,NaN\n2,n/a\n3,-\n4,-9999.0\n5,OPEN\n6,7\n", missing=[-9999, "OPEN", "1,234.5"]
    )
    np.testing.assert_array_equal(table["y"], [np.nan] * 6 + [7])


@pytest.mark.parametrize(
    ("cells", "expected", "times"),
    [
        (["2024-02-28 23:59:30", "2024-02-29T00:00:00.25", "2024-03-01"], [0, 30.25, 86430], None),
        (["2024-03-05 10:00:01.5", "2024-03-05 10:00"], [1.5, 0], None),
        (["2024-03-31T01:59:00+01:00", "2024-03-31T03:00:00+02:00"], [0, 60], None),
        (["12/03/2024 10:00", "13/03/2024 10:01"], [0, 86460], None),
        (["3/12/24 11:59:00 AM", "3/12/24 12:01:00 PM"], [0, 120], None),
        (["01.02.2024 10:00:00,5", "02.02.2024 10:00:01"], [0, 86400.5], None),
        (["31 Jan 2024", "1-Feb-24", "2 February 2024"], [0, 86400, 172800], None),
        (["Feb 1, 2024", "Jan 31, 2024"], [86400, 0], None),
        (["01/02/2024", "02/02/2024"], [0, 86400], "dmy"),
        (["01/02/2024", "02/02/2024"], [0, 31 * 86400], "mdy"),
        (["23:59:59", "00:00:01", "00:00:02"], [0, 2, 3], None),
        (["00:00:00", "13:00:00", "26:00:00"], [0, 46800, 93600], None),
        (["Tue Mar  5 10:00:00 CET 2024", "Wed Mar  6 10:01:00 CET 2024"], [0, 86460], None),
        (["20240131", "20240201"], [0, 86400], "ymd"),
        (["10:30", "10:45"], [0, 900], "h:m"),
        (["10:30", "10:45"], [0, 15], "m:s"),
        (["45356.5", "45356.75"], [0, 21600], "excel"),
        (["45356.5", "45356.75"], [45356.5, 45356.75], "number"),
    ],
)
def test_times_become_seconds(read, cells, expected, times):
    table = read("Time\ty\n" + "".join(f"{cell}\t1.5\n" for cell in cells), times=times)
    assert table["time"].tolist() == expected


@pytest.mark.parametrize("name", ["stamp", "Sample date", "TIMESTAMP", "logTime", "Date (UTC)"])
def test_serial_dates_are_noticed_under_any_heading_of_time(read, name):
    text = f"{name},Rise time\n45356.5,1.5\n45356.75,2.5\n"
    with pytest.raises(ReadError, match="may be a date"):
        read(text)[0]
    assert np.asarray(read(text, times="excel")).tolist() == [[0, 1.5], [21600, 2.5]]


def test_a_lone_column_of_timestamps_keeps_its_heading(read):
    table = read("stamp\n2024-03-14 08:00:00\n2024-03-14 08:45:00\n")
    assert table.shape == (2, 1) and table["stamp"].tolist() == [0, 2700]


@pytest.mark.parametrize("header", ["Date Time y", "Time y", "Date,Time,y"])
def test_a_date_beside_a_time_joins_it(read, header):
    rows = "2024-03-05 10:00:00 1.5\n2024-03-07 10:00:01 2.5\n"
    table = read(f"{header}\n{rows.replace(' ', ',') if ',' in header else rows}")
    assert (table["time"].tolist(), table["y"].tolist()) == ([0, 172801], [1.5, 2.5])


FIXED = "t,y\n" + "".join(f"{i},{10 + i}.20\n" for i in range(8))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("980", "98O"), "line 3, column 'y': '98O.25' is not a number"),
        (CLEAN.replace("0.0,", "about 0,"), "line 2, column 't': 'about 0' is not a number"),
        (CLEAN.replace("1.5,", "about 1.5,"), "line 5, column 't': 'about 1.5'"),
        (CLEAN.replace("1.5,12.125", "ERR,12.125"), "line 5, column 't': 'ERR'"),
        (CLEAN.replace("12.125", "ERR"), "line 5, column 'y': 'ERR'"),
        (CLEAN.replace("0.0,1250.5", "0.0,ERR"), "line 2, column 'y': 'ERR'"),
        (CLEAN.replace("0.5,980.25", "ERR,ERR"), "line 3, column 't': 'ERR'"),
        (ROWS.replace("0.0,", "about 0.0,"), "line 1, column 'col1'"),
        (CLEAN.replace("0.5,", "#DIV/0!,"), "line 3, column 't'.*missing='#DIV/0!'"),
        (CLEAN.replace("-3", "10²"), "'10²' is not a number"),
        (CLEAN.replace("-3", "\x1b[31m"), r"'\\x1b\[31m'"),
        ('# a\nt,y,n\n\n0,1,"a\nb"\n# c\n1,x,\n2,3,\n', "line 7, column 'y'"),
        ("t,y\n0,1 mV\n1,2 mV\n2,3 V\n", "line 4, column 'y': '3 V'"),
        ("t;y\n0;1,5\n1;2.5\n2;3,5\n", "line 3, column 'y': '2.5' does not have the decimal mark"),
        (CLEAN.replace("980.25", "980,25"), "line 3, column 3.* has 3 cells"),
        (ROWS.replace("980.25", "980,25"), "line 2, column 3.* has 3 cells"),
        (CLEAN.replace(".", ","), "line 2, column 3.*semicolons"),
        (CLEAN + "2.0", "line 6, column 'y'.*cut off"),
        (CLEAN + '2.0,"1', "line 6: a quote .* never closed"),
        (CLEAN + "2.0,1e", "line 6, column 'y': '1e'"),
        (FIXED[:-2], "line 9, column 'y': '17.2' .*cut off"),
        (FIXED[:-5], "line 9, column 'y': '1' .*cut off"),
        ("t a b\n0 1 2\n1 3\n2 4 5\n", "line 3, column 'b'.*only 2 of 3 cells"),
        (CLEAN + "\nu,v\n1,2\n3,4\n", "line 7, column 't': 'u'"),
        ("t;y\n1;1.250\n2;980\n", r"line 2, column 'y': '1.250' is 1.25 .* 1250 .*decimal=','"),
        ("t\ty\n1\t1,250\n2\t980\n", r"line 2, column 'y': '1,250' .*decimal='\.'"),
        ("t,y\n01/02/2024,1\n02/02/2024,2\n", "line 2, column 't': '01/02/2024'.*times='dmy'"),
        ("t,y\n10:30,1\n10:45,2\n", "line 2, column 't': '10:30'.*times='m:s'"),
        ("Date,y\n45356,1\n45357,2\n", "line 2, column 'Date': 45356.*times='excel'"),
        ("t,y\n2024-02-28,1\n2024-02-30,2\n", "line 3, column 't': '2024-02-30' is not a date"),
        ("t,y\n2024-02-28 10:00,1\nnow,2\n2024-02-28 11:00,1\n", "line 3, column 't': 'now'"),
        ("Results\n1,5\n2,25\n", "line 2: '1,5' may be one number.*delimiter=','"),
        ("Date,y\n20240131,1\n20240201,2\n", "line 2, column 'Date': 20240131.*times='ymd'"),
        ("t,y\n2024-03-31 01:59 CET,1\n2024-03-31 03:00 CEST,2\n", "line 3.*time zone"),
        ("t,y\n", "no rows of numbers"),
        (" \n\n", "no rows of numbers"),
        ("", "is empty"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"\xd0\xcf\x11\xe0", r"\.xls"),
    ],
)
def test_a_fault_or_an_ambiguity_is_named(read, text, message):
    with pytest.raises(ReadError, match=f"^log.csv.*{message}") as caught:
        dict(read(text))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_the_decimal_mark_comes_from_an_option_or_another_column(read):
    assert read("t;y\n1;1.250\n2;980\n", decimal=",")["y"].tolist() == [1250, 980]
    assert read("t;y\n1;1.250\n2;980\n", decimal=".")["y"].tolist() == [1.25, 980]
    assert read("t;y\n0,5;1.250\n2;980\n")["y"].tolist() == [1250, 980]
    assert read('t,y\n0.5,"1,250"\n2,980\n')["y"].tolist() == [1250, 980]


def test_a_spoiled_column_can_be_left_unread(read):
    text = "t,y,z\n0,1,2\n1,2,x\n2,3,4\n"
    with pytest.raises(ReadError, match="column 'z'"):
        read(text)
    assert read(text, strict=False)["y"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("last", "rows"),
    [
        ("Total (6),1,2", 6),
        ("Итого,15,18", 6),
        (",15,18", 6),
        ("Max,5,5.5\nn,6,6", 6),
        ("Max,6,7", 7),
    ],
)
def test_totals_are_told_from_data(read, last, rows):
    assert (
        len(read("name,x,y\n" + "".join(f"Ann,{i},{i}.5\n" for i in range(6)) + last + "\n"))
        == rows
    )


def test_a_last_number_that_only_lacks_a_zero_is_whole(read):
    assert read(FIXED.replace(".20", ".25")[:-2])["y"][-1] == 17.2


def test_what_is_left_out_is_noted(read):
    notes = read(CLEAN.replace("1.0,", "t,y\n1.0,") + "Total,2\n").notes
    assert [note.split(" is left")[0] for note in notes] == [
        "Line 4 repeats the headings and",
        "The footer from line 7 on",
    ]


@pytest.mark.parametrize(
    "option", [{"decimal": ";"}, {"times": "%d"}, {"header": 0}, {"delimiter": "ab"}, {"sheet": 0}]
)
def test_a_wrong_option_is_named(read, option):
    with pytest.raises(ReadError, match=next(iter(option))):
        read(CLEAN, **option)


def test_a_long_file_keeps_every_digit_and_its_line_numbers(read, rng):
    values = rng.normal(size=(3 * layout.HEAD_ROWS, 2)) * 10.0 ** rng.integers(-30, 30, (1, 2))
    lines = ["t,y", *(f"{t!r},{y!r}" for t, y in values.tolist()), "Total,1"]
    np.testing.assert_array_equal(read("\n".join(lines)), values)
    for spoiled in ("1,x", "1", "1,2,3"):
        lines[2000] = spoiled
        with pytest.raises(ReadError, match="line 2001"):
            read("\n".join(lines))


@pytest.mark.parametrize(("spoiled", "message"), [("1,2,3", "3 cells"), ("1,x", "not a number")])
def test_a_fault_where_pandas_starts_a_chunk_is_found(read, spoiled, message):
    rows = ["1,2.5"] * 300_000
    rows[2**18] = spoiled
    with pytest.raises(ReadError, match=f"line {2**18 + 1}, .*{message}"):
        read("\n".join(rows))


def test_limits_are_met_quickly(read):
    began = time.process_time()
    with pytest.raises(ReadError, match="limit is 16,384"):
        read("1," * 100_000)
    for line in ("9" * 2_000_000, " " * 200_000 + "x", "(" * 200_000, '"' * 200_001):
        with pytest.raises(ReadError):
            read(line)
    with pytest.raises(ReadError, match="10,000 cells in one row"):
        read(CLEAN + "\n" * 100_000 + "1," * 9_999 + "1\n")
    os.truncate("log.csv", files.LARGEST_TABLE + 1)
    with pytest.raises(ReadError, match="limit for a table"):
        ws.read_table("log.csv")
    assert time.process_time() - began < 5


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv: No such file"):
        ws.read_table(tmp_path / "absent.csv")
    with pytest.raises(ReadError, match="Is a directory"):
        ws.read_table(tmp_path)


def test_nists_files_are_read_from_line_61():
    paths = sorted(Path(os.environ.get("WAVESIM_DATA", ""), "nist").glob("*.dat"))
    if not paths:
        pytest.skip("needs nist/ under WAVESIM_DATA")
    for path in paths:
        table = ws.read_table(path)
        assert list(table.columns) == path.read_text().splitlines()[59].split()[1:], path
        np.testing.assert_array_equal(table, np.loadtxt(path, skiprows=60))
