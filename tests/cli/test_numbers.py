"""Decimal and thousands marks in a CSV file."""

import pytest

import bayesuvius as bv
from bayesuvius.data.table_files import Dialect, read_csv, typed


def column(cells, decimal):
    return typed(read_csv("\n".join(["x", *cells]), "x.csv", Dialect(";")), decimal)["x"].tolist()


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        (["1.234", "987", "2.000.500"], ",", [1234, 987, 2_000_500]),
        (["1.234,5", "-0,25", "1 000", "1,5e3"], ",", [1234.5, -0.25, 1000, 1500]),
        (["1,234.5", "12,34,567", "0.5"], ".", [1234.5, 1_234_567, 0.5]),
        (["1.5", "0.125"], ",", [1.5, 0.125]),
        (["1.234", "987"], None, [1.234, 987]),
        (["007", "1.234"], ",", ["007", "1.234"]),
        (["a,b", "1,5"], ",", ["a,b", "1,5"]),
    ],
)
def test_the_other_mark_groups_thousands(cells, decimal, expected):
    assert column(cells, decimal) == expected


def test_a_mark_that_groups_no_thousands_is_not_dropped():
    with pytest.raises(bv.DataError, match=r"'2\.5', in the column 'x', is no number"):
        column(["1,5", "2.5"], ",")
    with pytest.warns(UserWarning, match="read as labels"):
        assert column(["1,2", "3"], ".") == ["1,2", "3"]


def test_a_row_of_units_does_not_turn_numbers_into_labels():
    with pytest.raises(bv.DataError, match="'mg' above its numbers"):
        column(["mg", *map(str, range(9))], None)
    assert column(["none", *map(str, range(9)), "none"], None)[0] == "none"
