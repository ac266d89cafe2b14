import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyaspic import InputError
from pyaspic.formula import MAX_LENGTH, MAX_NESTING, parse

VALUES = {"phi": 0.7, "alpha": 1.3, "lambda": 2.5}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2^3^2", 512),
        ("-2^2", -4),
        ("2^-1*4", 2),
        ("1/2*4", 2),
        ("8/2/2", 2),
        ("1 - 2 - 3", -4),
        ("2*-3", -6),
        ("1.5E+2 + .5 + 1.", 151.5),
        ("LN(e) + Log(e^2) + log10(1000)", 6),
        ("Cos[PI]*{1 + 1}", -2),
        ("-inf", -math.inf),
        ("\ufeff PHI **\t2\r\n", 0.49),
        ("φ² − α×λ", 0.49 - 3.25),
        ("max(1, 2) + min(1, 2)", 3),
        ("pow(phi, 2)", 0.49),
    ],
)
def test_what_people_type(text, value):
    assert parse(text).evaluate(VALUES) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "empty"),
        ("(1 + phi", "no matching"),
        ("(phi]", "no matching"),
        ("phi)", "out of place"),
        ("phi +", "must follow"),
        ("sinn(phi)", "Did you mean sin"),
        ("a(phi)", r"write a\*"),
        ("log(phi, 2)", "takes 1 argument"),
        ("2*V = phi", "right of '='"),
        ("(1,5)", "decimal mark"),
        ("1e999", "too large"),
        ("nan", "not a number"),
        ("phi < 1", "out of place"),
        ("os.system(phi)", "not a known module"),
        ("__import__('os')", "out of place"),
        ("1+" * MAX_LENGTH + "1", "limit is 2,000"),
        ("(" * (MAX_NESTING + 1) + "1" + ")" * (MAX_NESTING + 1), "nested"),
        ("-" * 500 + "1", "nested"),
        ("2^" * 500 + "1", "nested"),
        (b"phi", "is text"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_malformed_formula_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_names_arrays_and_pickling():
    formula = pickle.loads(pickle.dumps(parse("max(b, a_1) / b")))
    assert formula.names == ("b", "a_1")
    np.testing.assert_array_equal(formula.evaluate({"b": 2, "a_1": [1, 6, np.nan]}), [1, 3, np.nan])
    with pytest.raises(InputError, match="needs a value for a_1"):
        formula.evaluate({"b": 1})


def _join(parts):
    (left, a), (sign, operation), (right, b), gap = parts
    return f"({left}){gap}{sign}{gap}({right})", operation(a, b)


def _apply(parts):
    (name, function), (text, value) = parts
    return f"{name}({text})", function(value)


_OPERATORS = [("+", np.add), ("*", np.multiply), ("/", np.divide), ("^", np.power), ("**", np.power)]
_FUNCTIONS = [("sqrt", np.sqrt), ("TANH", np.tanh), ("Log1p", np.log1p), ("arctan", np.arctan)]
#: (text, value) of formulas whose parts are all positive, so that nothing cancels.
trees = st.recursive(
    st.sampled_from(list(VALUES.items()))
    | st.sampled_from([0.5, 1.0, 1.25, 2.0]).map(lambda x: (repr(x), x)),
    lambda tree: (
        st.tuples(tree, st.sampled_from(_OPERATORS), tree, st.sampled_from(["", " ", "\r\n"])).map(_join)
        | st.tuples(st.sampled_from(_FUNCTIONS), tree).map(_apply)
    ),
    max_leaves=5,
)


@given(trees)
def test_a_formula_has_the_value_of_the_tree_that_it_was_written_from(tree):
    text, value = tree
    formula = parse(text)
    assert formula.evaluate(VALUES) == pytest.approx(value, rel=1e-10)
    assert parse(formula.plain()).node is formula.node
    assert parse(formula.latex()).evaluate(VALUES) == pytest.approx(value, rel=1e-10)


_PIECES = [*"+-*/^()[],.e0129 =<", "**", "phi", "sin", "max", "inf", "φ", "²", "\x00", "٣"]
_PIECES += [*"{}_|√!", r"\frac", r"\sqrt", r"\phi", r"\left", r"\over", "M_pl"]


@given(st.text(max_size=20) | st.lists(st.sampled_from(_PIECES), max_size=12).map("".join))
def test_any_text_is_read_or_refused_in_one_line(text):
    try:
        formula = parse(text)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert parse(formula.text).node is formula.node
        assert np.shape(formula.evaluate(dict.fromkeys(formula.names, 0.5))) == ()
