"""A table gives the same numbers however it was saved, or a message that names the line."""

import math

import pytest

from pipelines.runtime.errors import PipelineError
from pipelines.runtime.table import read_numbers, read_records, write_csv

ROWS = [[2, 1.5e-3], [30, -2.5]]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.txt").write_bytes(text.encode())
        return tmp_path / "table.txt"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "l N\n2 1.5e-3\n30 -2.5",
        "# l N\n 2\t1.5D-03 # low\n\n30 \N{MINUS SIGN}2.5\n",
        "\ufeffl,N\r\n2,0.0015\r\n30,-2.5\r\n,\r\n",
        "Run of 3 May;\r;\rl;N\r2;0,0015\r30;-2,5\r",
        '"l","N"\n"2","0,0015"\n"30","-2,5"\n',
        "l\tN\n2\t0,0015\n30\t-2,5\n",
        "l, N\n2, 0.0015\n30, -2.5\n",
        ",,,\n,l,N,\n,2,0.0015,\n,30,-2.5,\n",
        "| l | N |\n|---|---|\n| 2 | 0.0015 |\n| 30 | -2.5 |\n",
        "l N\n2 1.5e-3\nl N\n30 -2.5",
    ],
)
def test_the_way_it_was_saved_makes_no_difference(saved, text):
    table = read_numbers(saved(text))
    assert table.rows.tolist() == ROWS and ["l", "N"] in table.headers


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("# k [1/Mpc] ln(10^10 P(k))", ["k [1/Mpc]", "ln(10^10 P(k))"]),
        ("log10 k   log10 P", ["log10 k", "log10 P"]),
        ('"ln k" "ln P"', ["ln k", "ln P"]),
        ("# ln k ln 10^10 P", ["ln k", "ln 10^10 P"]),
        ("# k, P", ["k", "P"]),
    ],
)
def test_a_name_keeps_its_unit_and_its_spaces(saved, line, names):
    assert read_numbers(saved(f"{line}\n1 2\n3 4")).headers == [names]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2\n3 4 5\n", "line 2"),
        ("1,2\n#DIV/0!,3\n4,5\n", "line 2"),
        ("#N/A,2.5\n4,5\n", "line 1"),
        ("1,2,3\n4,,6\n", "line 2"),
        ("1;2,5\n3;4.5\n", "line 2"),
        ("1 2\n3 10\N{SUPERSCRIPT TWO}\n", "line 2"),
        ("1 2\n3 4\nTotal 6\n", "line 3"),
        ("a b\n1 oops\n3 4\n", "line 2"),
        ("l,a\n2O,9e-6\n30,2.5\n", "line 2"),
        ("l,a,b\n2,1.5,n/a\n30,2.5,1\n", "line 2"),
        ("l.0 2.5\n3 4\n", "line 1"),
        ("1.5,,3\n4,5,6\n", "line 1"),
        ("1.5;2.5\n3 4\n", "line 2"),
        ("999\t1\n1,000\t2\n", "may be decimal marks"),
        ("1\n2\n", "no row of two or more numbers"),
    ],
)
def test_no_row_is_dropped_or_guessed(saved, text, message):
    with pytest.raises(PipelineError, match=message):
        read_numbers(saved(text))


def test_our_own_table_comes_back(tmp_path):
    records = [{"model": "=a,\nb", "ln_b": -1.5}, {"model": "NI", "ln_b": ""}]
    write_csv(tmp_path / "ours.csv", ["model", "ln_b"], records, "rank")
    first, second = read_records(tmp_path / "ours.csv", ["model", "ln_b"], ["ln_b"])
    assert "'=a" in (tmp_path / "ours.csv").read_text()
    assert (first["model"], first["ln_b"]) == ("=a,\nb", -1.5) and math.isnan(second["ln_b"])
