"""One colour for each model, real titles, and a legend for all that is drawn."""

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text

from pipelines import show
from pipelines.figures import style
from pipelines.figures.plane import plane
from pipelines.hypothesis import resolve
from pipelines.plane import plane as tracks
from pipelines.report import report


@pytest.fixture
def figures(monkeypatch):
    """Return the list of the figures that commands write from now on."""
    drawn, render = [], style.render
    monkeypatch.setattr(
        style, "render", lambda figure, suffix: drawn.append(figure) or render(figure, suffix)
    )
    return drawn


def legend_colours(figure):
    pairs = (
        pair for legend in figure.legends for pair in zip(legend.texts, legend.legend_handles, strict=True)
    )
    return {text.get_text(): to_hex(line.get_color()) for text, line in pairs if hasattr(line, "get_color")}


def test_a_model_has_one_colour_in_show_report_and_plane(integrated, figures, tmp_path):
    in_plane = legend_colours(tracks(["RGI", "LI", "NI"]).figure)
    show.draw(integrated("RGI"), tmp_path / "model", suffix=".svg")
    assert to_hex(figures[0].axes[0].lines[0].get_color()) == in_plane["RGI"]
    report([integrated(name) for name in ("NI", "HI", "RGI")], tmp_path)
    for name, count in (("NI", 2), ("RGI", 3)):
        found = [colours[name] for colours in map(legend_colours, dict.fromkeys(figures)) if name in colours]
        assert found == [in_plane[name]] * count
    assert len({in_plane[name] for name in ("RGI", "LI", "NI")}) == 3


def test_dots_have_a_legend_and_do_not_pile_up_at_the_lowest_r(integrated, figures, tmp_path):
    show.draw(integrated("SFI"), tmp_path / "model", suffix=".svg")
    (axes,) = figures[1].axes
    r = max((line.get_ydata() for line in axes.lines), key=len)
    assert np.unique(r[np.isfinite(r)], return_counts=True)[1].max() < 3
    assert np.nanmin(r) < axes.get_ylim()[0]
    assert "Draws from the prior" in legend_colours(figures[1])
    for figure in figures:
        assert "Small field inflation (SFI)\nPlanck 2018 + BK15" in [
            t.get_text() for t in figure.findobj(Text)
        ]


def test_a_posterior_below_the_axis_states_its_r(integrated):
    figure = plane([(name, integrated(name)) for name in ("HI", "LCDM")], None)
    assert "LCDM, $r=0$" in legend_colours(figure)


def test_a_typed_potential_is_its_own_title(integrated):
    result = integrated(resolve(potential="tanh(phi)^2", field="0:inf"))
    assert plane([("custom", result)], None).axes[0].get_title().startswith(r"$V\propto \tanh^{2}")
