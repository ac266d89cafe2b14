"""Chains as Cobaya, GetDist, MontePython and PolyChord really write them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from getdist import MCSamples
from scipy import stats

from pipelines.estimators import read_chains
from pipelines.runtime.errors import PipelineError

SAVED = Path(__file__).with_name("chains")
COBAYA_CHAIN = "# weight minuslogpost x y minuslogprior\n" + "".join(
    f"1 {i % 3} {i} {i * i} 0\n" for i in range(10)
)
COBAYA_INFO = "params:\n  x: {prior: {min: 0, max: 10}}\n  y: {derived: true}\n"


def save_getdist(root, sort=False):
    points = np.random.default_rng(0).normal(0, 0.1, (1000, 2))
    points = points[np.argsort(np.sum(points**2, axis=1))] if sort else points
    MCSamples(
        samples=np.column_stack([points[:, 0], points.sum(axis=1), points[:, 1]]),
        loglikes=-stats.norm.logpdf(points, 0, 0.1).sum(axis=1),
        names=["x", "total*", "y"],
        ranges={"x": [-1, 1], "y": [-2, 3]},
    ).saveAsText(str(root))
    return root


@pytest.mark.parametrize(("column", "volume"), [("likelihood", 10), ("posterior", 1)])
def test_getdist_chain_without_derived_parameters_or_burn_in(tmp_path, column, volume):
    root = save_getdist(tmp_path / "run")
    for path in tmp_path.iterdir():  # as if saved on Windows
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    sample = read_chains(root, column=column)
    assert sample.points.shape == (700, 2)
    exact = stats.norm.logpdf(sample.points, 0, 0.1).sum(axis=1) - np.log(volume)
    np.testing.assert_allclose(sample.log_posterior, exact, atol=1e-5)


def test_sorted_chain_is_kept_whole_and_shuffled(tmp_path):
    sample = read_chains(save_getdist(tmp_path / "run", sort=True), column="posterior")
    assert len(sample.points) == 1000
    assert abs(np.corrcoef(sample.log_posterior, np.arange(1000))[0, 1]) < 0.1


def test_cobaya_chain_includes_the_normalised_priors(tmp_path):
    cobaya = pytest.importorskip("cobaya", reason="needs the cobaya extra")
    info = {
        "likelihood": {"bell": "lambda x, y: -0.5 * (x**2 + y**2)"},
        "params": {
            "x": {"prior": {"min": -4, "max": 4}, "proposal": 1},
            "y": {"prior": {"dist": "norm", "loc": 0, "scale": 2}, "proposal": 1},
            "total": {"derived": "lambda x, y: x + y"},
        },
        "sampler": {"mcmc": {"max_samples": 200, "seed": 0}},
        "output": str(tmp_path / "run"),
    }
    cobaya.run(info, no_mpi=True)
    sample = read_chains(tmp_path / "run")
    x, y = sample.points.T
    exact = -0.5 * (x**2 + y**2) - np.log(8) + stats.norm.logpdf(y, 0, 2)
    np.testing.assert_allclose(sample.log_posterior, exact, atol=1e-5)


def test_python_tags_in_a_chain_description_are_not_run(tmp_path):
    (tmp_path / "run.1.txt").write_text(COBAYA_CHAIN)
    (tmp_path / "run.updated.yaml").write_text(
        COBAYA_INFO + f"theory: !!python/object/apply:os.mkdir [{tmp_path / 'ran'}]\n"
    )
    assert read_chains(tmp_path / "run", burn=0).points.shape == (10, 1)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("chain", "info", "message"),
    [
        (COBAYA_CHAIN, COBAYA_INFO + "sampler: {mcmc: {temperature: 2}}", "temperature"),
        (COBAYA_CHAIN, COBAYA_INFO + "prior: {ring: 'lambda x: x'}", "external priors"),
        (COBAYA_CHAIN, COBAYA_INFO.replace("x:", "w:", 1), "does not describe"),
        (COBAYA_CHAIN, "[", "does not describe"),
        (COBAYA_CHAIN + "1 2", COBAYA_INFO, "cut short"),
        (COBAYA_CHAIN + "1 nan 0 0 0", COBAYA_INFO, "not finite"),
    ],
    ids=["tempered", "external prior", "other run", "not yaml", "truncated", "nan"],
)
def test_cobaya_chains_that_define_no_evidence(tmp_path, chain, info, message):
    (tmp_path / "run.1.txt").write_text(chain)
    (tmp_path / "run.updated.yaml").write_text(info)
    with pytest.raises(PipelineError, match=message):
        read_chains(tmp_path / "run")


def test_getdist_mistakes(tmp_path):
    root = save_getdist(tmp_path / "run")
    with pytest.raises(PipelineError, match="give --column posterior"):
        read_chains(root)
    with pytest.raises(PipelineError, match="there are no chains"):
        read_chains(tmp_path / "other")
    (tmp_path / "run.ranges").write_text("x -1 1\ny 0 N\n")
    with pytest.raises(PipelineError, match="no two limits for y"):
        read_chains(root, column="likelihood")


def gaussian_log_z(sample):
    """Return ln Z for a posterior that is a unit normal."""
    return np.average(
        sample.log_posterior - stats.norm.logpdf(sample.points).sum(axis=1), weights=sample.weight
    )


@pytest.fixture
def saved(tmp_path):
    return shutil.copytree(SAVED, tmp_path / "chains")


def test_polychord_writes_twice_the_logarithm(saved):
    expected = -500 + 1.5 * np.log(2 * np.pi) - 3 * np.log(20)
    assert gaussian_log_z(read_chains(saved / "polychord", column="likelihood")) == pytest.approx(expected)
    (saved / "polychord.stats").unlink()
    with pytest.raises(PipelineError, match="times as much as -ln L would .* give --column chi2"):
        read_chains(saved / "polychord", column="likelihood")
    assert gaussian_log_z(read_chains(saved / "polychord", column="chi2")) == pytest.approx(expected)


@pytest.mark.parametrize("sampler", ["sampler: {polychord: {nlive: 100}}", ""])
def test_a_nested_run_with_a_normal_prior_keeps_all_its_rows(tmp_path, sampler):
    rng = np.random.default_rng(0)
    x, y = np.linspace(4, 0, 1000), rng.normal(size=1000)
    rows = np.column_stack([stats.norm.pdf(x), (x**2 + y**2) / 2, x, y])
    np.savetxt(tmp_path / "run.1.txt", rows, header="weight minuslogpost x y")
    info = "params: {x: {prior: {min: 0, max: 4}}, y: {prior: {dist: norm}}}\n"
    (tmp_path / "run.updated.yaml").write_text(info + sampler)
    assert len(read_chains(tmp_path / "run").points) == 1000


@pytest.mark.parametrize("named", ["run", "run.txt", "run.paramnames"])
def test_a_numbered_file_with_its_own_names_is_another_run(saved, named):
    sample = read_chains(saved / named, column="posterior", burn=0)
    np.testing.assert_array_equal(sample.points, np.loadtxt(saved / "run.txt")[:, 2:])


def test_a_numbered_file_that_may_be_of_another_run_is_refused(saved):
    (saved / "run_2.paramnames").unlink()
    with pytest.raises(PipelineError, match=r"both .*run_2.txt and .*run.txt could be"):
        read_chains(saved / "run", column="posterior")


def test_montepython_names_its_derived_columns_in_log_param(saved):
    with pytest.raises(PipelineError, match="which are derived; put MontePython's log.param"):
        read_chains(saved / "mp_", column="likelihood")
    (saved / "log.param").write_text(
        "data.experiments = ['bell']\n"
        "data.parameters['a'] = [0, -10, 10, 1, 1.e-2, 'cosmo']\n"
        "#data.parameters['b'] = [0, None, None, 0, 1, 'derived']\n"
        "data.parameters['b']   = [0, -5., 5., 1, 1, 'nuisance']  # a remark\n"
        "data.parameters['fixed'] = [1./3, None, None, 0, 1, 'cosmo']\n"
        "data.parameters['H0'] = [0, -1, -1, 0, 1, 'derived']\n"
    )
    sample, rows = read_chains(saved / "mp_", burn=0), np.loadtxt(saved / "mp__1.txt")
    np.testing.assert_allclose(sample.points, rows[:, 2:4] * [0.01, 1])
    np.testing.assert_allclose(sample.log_posterior, -rows[:, 1] - np.log(0.2 * 10))
    assert "rows of a, b; the second column is -ln L, with uniform priors" in sample.origin
    with pytest.raises(PipelineError, match="MontePython's chains hold -ln L"):
        read_chains(saved / "mp_", column="chi2")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(" ", ","),
        lambda text: text.replace(" ", ";").replace(".", ",") + ";;;\n",
        lambda text: "Run of 3 May\n\nweight\tloglike\ta\tb\n" + text.replace(" ", "\t").replace(".", ","),
    ],
)
def test_a_chain_that_a_spreadsheet_saved_again(saved, resave):
    (saved / "run.txt").write_text(resave((SAVED / "run.txt").read_text()))
    clean, again = (read_chains(folder / "run", column="posterior") for folder in (SAVED, saved))
    np.testing.assert_array_equal(again.points, clean.points)


def test_undecodable_bytes_are_not_replaced(saved):
    (saved / "run.paramnames").write_bytes(b"a\nb\xaa\n")
    with pytest.raises(PipelineError, match="line 2 is not UTF-8 text; save .*run.paramnames"):
        read_chains(saved / "run", column="posterior")
