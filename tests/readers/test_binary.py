"""Workbooks, arrays and SEG-Y."""

import datetime
import os
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import wavesim as ws
from wavesim.readers import ReadError, read_npy, read_raw, read_segy


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_book(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    return book


def test_a_workbook_with_notes_a_title_units_and_a_total():
    start = datetime.datetime(2024, 3, 5, 23, 59)
    rows = [
        [None, start + datetime.timedelta(minutes=i), y]
        for i, y in enumerate([1.5, "2,5", None, 4])
    ]
    heading = [["Run 7"], [], [None, "When", "Load"], [None, None, "kW"]]
    save_book(Notes=[["Version", 2]], Data=[*heading, *rows, [None, "Total", 8]], More=[[1, 2]] * 3)
    table = ws.read_table("book.xlsx")
    assert (table.source, table.units) == ("book.xlsx, sheet 'Data'", ("s", "kW"))
    np.testing.assert_array_equal(table, [[0, 1.5], [60, 2.5], [120, np.nan], [180, 4]])
    assert ws.read_table("book.xlsx", sheet="more").shape == (3, 2)
    assert ws.read_table("book.xlsx", sheet=2).shape == (3, 2)
    with pytest.raises(ReadError, match=r"no sheet 'Run'\. Its sheets are 'Notes', 'Data', 'More'"):
        ws.read_table("book.xlsx", sheet="Run")


def test_a_workbooks_dates_clocks_and_durations():
    days, clock = [datetime.date(2024, 3, d) for d in (5, 7)], datetime.time(10, 30)
    spans = [datetime.timedelta(seconds=s) for s in (0, 90000.5)]
    save_book(Data=[["Date", "Time", "Span"], *zip(days, [clock] * 2, spans, strict=True)])
    np.testing.assert_array_equal(
        ws.read_table("book.xlsx"), [[0, 0, 0], [172800, 172800, 90000.5]]
    )


def test_a_bad_cell_of_a_workbook_is_named():
    save_book(Data=[["t", "y"], [0, 1], [], [1, "#DIV/0!"], [2, 3]])
    with pytest.raises(ReadError, match="sheet 'Data', line 4, column 'y': '#DIV/0!'"):
        ws.read_table("book.xlsx")


def test_a_cut_off_or_swollen_workbook_is_refused():
    book = save_book(Data=[["t", "y"], *[[0, 1]] * 1500])
    Path("cut.xlsx").write_bytes(Path("book.xlsx").read_bytes()[:-100])
    with pytest.raises(ReadError, match="cut off"):
        ws.read_table("cut.xlsx")
    with zipfile.ZipFile("book.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(20_000_000))
    with pytest.raises(ReadError, match="unpacks to 20,"):
        ws.read_table("book.xlsx")
    book["Data"]["XFD2000"] = 1
    book.save("book.xlsx")
    with pytest.raises(ReadError, match="stray cells"):
        ws.read_table("book.xlsx")


def test_npy_as_an_array_and_as_a_table():
    values = np.arange(6.0).reshape(3, 2)
    np.save("a.npy", np.asfortranarray(values, ">f4"))
    assert read_npy("a.npy").dtype == np.float32
    np.testing.assert_array_equal(read_npy("a.npy"), values)
    np.testing.assert_array_equal(ws.read_table("a.npy")[1], [1, 3, 5])
    np.save("named.npy", np.array([(0, 1.5), (1, 2.5)], [("t", int), ("y", float)]))
    assert ws.read_table("named.npy")["y"].tolist() == [1.5, 2.5]


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_a_pickled_or_cut_off_npy_is_refused():
    np.save("pickled.npy", np.array([Touches()]))
    np.save("text.npy", np.array(["a"]))
    np.save("cut.npy", np.ones(100))
    os.truncate("cut.npy", 300)
    Path("empty.npy").touch()
    for name in ("pickled.npy", "text.npy", "cut.npy", "empty.npy"):
        with pytest.raises(ReadError, match=f"{name} .*array of numbers"):
            read_npy(name)
    assert not Path("unpickled").exists()


def test_raw_files():
    values = np.arange(6).reshape(2, 3)
    values.astype("<f4").tofile("plain")
    np.testing.assert_array_equal(read_raw("plain", (2, 3)), values)
    Path("other").write_bytes(b"head" + values.astype(">i2").tobytes("F"))
    np.testing.assert_array_equal(
        read_raw("other", (2, -1), dtype=">i2", order="F", offset=4), values
    )
    for shape, message in [
        ((2, 2), "24 bytes.* 16"),
        ((10**6, 10**6), "cut off"),
        ((5, -1), "multiple of 20"),
        ((2.0, 3), "whole"),
    ]:
        with pytest.raises(ReadError, match=message):
            read_raw("plain", shape)
    with pytest.raises(ReadError, match="dtype of numbers"):
        read_raw("plain", 3, dtype=object)


SAMPLES = np.arange(12, dtype=np.float32).reshape(4, 3) - 5.5


def save_segy(interval, endian="big"):
    segyio = pytest.importorskip("segyio")
    spec, field = segyio.spec(), segyio.TraceField
    spec.format, spec.samples, spec.tracecount, spec.endian = 5, range(4), 3, endian
    with segyio.create("shot.sgy", spec) as file:
        file.bin[segyio.BinField.Interval] = interval
        for i in range(3):
            file.trace[i] = SAMPLES[:, i].copy()
            file.header[i] = {
                field.GroupX: 125 * i,
                field.SourceGroupScalar: -10,
                field.DelayRecordingTime: 8,
            }


@pytest.mark.parametrize("endian", ["big", "little"])
def test_segy_in_either_byte_order(endian):
    save_segy(2000, endian)
    traces = read_segy("shot.sgy")
    np.testing.assert_array_equal(traces.data, SAMPLES)
    np.testing.assert_allclose(traces.times, [0.008, 0.010, 0.012, 0.014])
    assert traces.receivers[:, 0].tolist() == [0, 12.5, 25]


def test_segy_with_no_interval_or_cut_off():
    save_segy(0)
    with pytest.raises(ReadError, match=r"no sample interval.*dt="):
        read_segy("shot.sgy")
    assert read_segy("shot.sgy", dt=0.001).dt == 0.001
    for size, message in [(4000, "cut off"), (3600, "cut off"), (100, "100 bytes")]:
        os.truncate("shot.sgy", size)
        with pytest.raises(ReadError, match=message):
            read_segy("shot.sgy", dt=0.001)


def test_public_segy_files():
    pytest.importorskip("segyio")
    folder = Path(os.environ.get("WAVESIM_DATA", ""), "segy")
    if not folder.exists():
        pytest.skip("needs segy/ under WAVESIM_DATA")
    # Each trace is 240 bytes of header and 75 big-endian int16 samples.
    expected = np.fromfile(folder / "f3.sgy", ">i2", offset=3600).reshape(414, -1)[:, 120:].T
    for name in ("f3", "f3-lsb", "Format1msb", "Format5msb"):
        traces = read_segy(folder / f"{name}.sgy")
        np.testing.assert_array_equal(traces.data, expected)
        assert traces.dt == 0.004
    gather = read_segy(folder / "shot-gather.sgy")
    assert (gather.data.shape, gather.dt) == ((25, 61), 0.001)
