"""The parts behind the page: its command, its point, its axes and its rankings."""

import re
import shlex
import subprocess

import numpy as np
import pytest

import pyaspic
from pipelines.evidence import evidence
from pipelines.explore import drawing, form, standings
from pipelines.explore.preview import preview
from pipelines.explore.routes import regions
from pipelines.explore.server import offer
from pipelines.hypothesis import all_labels, resolve
from pipelines.likelihoods import joint

SETUP = offer()


def point(fields, positions=(), **typed):
    read = form.read(fields, SETUP)
    return preview(read.defined(), regions(read.joint()), dict(positions), typed)


def test_the_command_survives_a_shell():
    fields = {"potential": r"$-\cos(\phi/f) + 1$", "field": "-pi*f:0", "prior.f": "uniform(5,\n10)"}
    read = form.read(fields, SETUP)
    echo = f"pyaspic() {{ printf '%s\\n' \"$@\"; }}; {read.command}"
    words = subprocess.check_output(["sh", "-c", echo], text=True).splitlines()
    assert words[1:] == list(read.words) == shlex.split(read.command)[2:]
    assert str(read.defined().priors["f"]) == "uniform(5, 10)"


def test_a_factor_of_the_potential_follows_from_the_amplitude_until_it_is_stated():
    fields = {"potential": "m^2*phi^2/2", "field": "0:inf", "reheating": "nstar", "prior.N_star": "60"}
    mass = point(fields).quoted["m"]
    assert mass == pytest.approx(6e-6, rel=0.05)
    stated = point({**fields, "prior.m": repr(2 * mass)})
    assert stated.quoted["logA"] == pytest.approx(3.045 + 1.3863, abs=1e-3) and "4 times" in stated.standing
    assert point({**fields, "prior.m": repr(mass)}).standing == "Outside the 95% contour."


def test_a_typed_value_finds_its_place_in_a_prior_that_depends_on_others():
    for f in (3.0, 1e6):  # the second is outside its own prior
        shown = point({"model": "NI", "prior.f": "uniform(2, 9)"}, f=f, ln_rho_reh=-50.0)
        assert (shown.point["f"], shown.point["ln_rho_reh"]) == pytest.approx((f, -50))
        assert list(shown.outside) == ["f"] * (f > 9)


@pytest.mark.parametrize("label", [*all_labels()[::12], "DSI", "NFI4", "LCDM"])
def test_a_row_of_the_catalogue_can_be_picked(label):
    shown = point({"model": label})
    assert len(shown.charts) == (2 if shown.problem or label == "LCDM" else 3)
    for chart in shown.charts:
        for axis in (chart.x, chart.y):
            texts = [text for _, text in axis.ticks(0, 1)]
            assert len(set(texts)) == len(texts) > 1 and max(map(len, texts)) <= 6
        assert not any("nan" in steps or "inf" in steps for _, steps in chart.paths)


@pytest.mark.parametrize(
    ("lo", "hi"), [(1 - 3e-9, 1 + 1e-9), (1.2e-7, 1.9e-7), (-5.000004, -5.000001), (3e8, 9e8), (0.2, 1.1)]
)
def test_a_tick_reads_as_the_value_at_which_it_stands(lo, hi):
    axis = drawing.Axis(("x", "", ""), lo, hi)
    plain = str.maketrans("−⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "--0123456789", " ")
    power, offset = re.fullmatch(r"(?:×10(-?\d+))?(.*)", axis.scale.translate(plain)).groups()
    places, texts = zip(*axis.ticks(0, 1e6), strict=True)
    values = np.array([float(text.translate(plain)) for text in texts]) * 10.0 ** int(power or 0)
    assert 1e6 * (values + float(offset or 0) - lo) / (hi - lo) == pytest.approx(places, abs=1)


def test_every_model_of_the_catalogue_is_typeset():
    for model in pyaspic.catalogue.values():
        assert "<math" in drawing.equations(model, None, False)


def test_data_that_say_nothing_of_the_tilt_judge_no_point():
    shown = preview(resolve("NI"), regions(joint("desi-dr2")), {}, {})
    assert "do not constrain" in shown.standing and not dict(shown.charts[2].paths)["measured"]


def test_a_named_ranking_is_used_only_where_it_fits(server):
    named, result = standings.Named(server.folder / "ranking"), evidence("LFI", priors={"p": "2"})
    place = standings.place_among(result, named.entries_for(result), named.source)
    assert (place.place, place.count) == (5, 4)  # LFI2 is this very model
    assert [entry and entry.model for _, entry in place.rows] == ["HI", "LI", "NI", None]
    assert named.entries_for(evidence("NI", "planck18")) is None
    assert named.entries_for(evidence("NI", priors={"w": "0.1"})) is None


def test_a_value_far_in_the_tail_of_a_normal_prior_is_the_one_that_is_solved():
    fields = {"potential": "tanh(phi/a)^2", "field": "0:inf", "prior.a": "normal(1, 1)"}
    assert point(fields, a=50.0).point["r"] == pytest.approx(point(fields | {"prior.a": "50"}).point["r"])


def test_a_running_that_the_data_exclude_is_not_passed_over():
    tilt = {"n_s": 0.965, "r": 0.01}
    assert point({"model": "PHENO"}, **tilt, alpha_s=0.0).standing == "Inside the 68% contour."
    assert "its running adds" in point({"model": "PHENO"}, **tilt, alpha_s=0.05).standing
