import json

import numpy as np
import pytest

from pipelines.evidence import evidence
from pipelines.experiments import read_experiment
from pipelines.forecast import Outlook, main, make_mock
from pipelines.hypothesis import resolve
from pipelines.likelihoods import joint
from pipelines.likelihoods.names import select
from pipelines.rank import rank
from pipelines.runtime.errors import PipelineError

STEPS = {"omega_b": 2e-5, "omega_cdm": 3e-4, "theta_star": 5e-5, "tau": 2e-3, "logA": 3e-3, "n_s": 1e-3}
OWN = "f_sky = 0.5\n[BB]\nlmin = 20\nlmax = 200\n"


@pytest.fixture(scope="module")
def litebird(tmp_path_factory):
    """LiteBIRD's B modes in a universe of Higgs inflation."""
    path = tmp_path_factory.mktemp("mock") / "litebird.json"
    return f"mock:{path}", make_mock("litebird", "HI", spectra="bb", output=path)


def made(tmp_path, experiment, model="LCDM", **options):
    mock = make_mock(experiment, model, output=tmp_path / "mock.json", overwrite=True, **options)
    like = joint(f"mock:{tmp_path / 'mock.json'}")
    return like, {name: mock.fiducial[name] for name in like.emulator.inputs}


def held(mock):
    """Priors that hold the cosmology at the mock's, which keeps the marginal table cheap."""
    return {name: mock.fiducial[name] for name in ("omega_b", "omega_cdm", "theta_star", "tau")}


def sigma_r(like, point, step=2e-5):
    return step / np.sqrt(-2 * like.loglike(point | {"r": step})[0])


@pytest.mark.parametrize(
    ("experiment", "sigma", "within"), [("litebird", 8.2e-4, 0.15), ("cmb-s4", 5e-4, 0.03)]
)
def test_the_error_on_r(experiment, sigma, within, tmp_path):
    assert sigma_r(*made(tmp_path, experiment, spectra="bb")) == pytest.approx(sigma, rel=within)


def test_the_simons_observatorys_error_on_the_tilt(tmp_path):
    like, point = made(tmp_path, "so", spectra="TT, TE, EE", tau_error=0.007)
    steps = np.diag(list(STEPS.values()))

    def at(shifts):
        return like.loglike(
            point | {name: point[name] + shifts[..., i].ravel() for i, name in enumerate(STEPS)}
        )

    plus, minus = steps[:, None] + steps, steps[:, None] - steps
    fisher = (at(minus) + at(-minus) - at(plus) - at(-plus)).reshape(steps.shape) / 4
    assert STEPS["n_s"] * np.sqrt(np.linalg.inv(fisher)[-1, -1]) == pytest.approx(0.0026, rel=0.1)


def test_the_binned_likelihood_is_the_full_sky_one(tmp_path):
    like, point = made(tmp_path, "litebird", spectra="tt,ee")
    other, (_, maps) = point | {"n_s": point["n_s"] + 0.004, "tau": 0.058}, read_experiment("litebird")
    ell = np.arange(2, 1351)

    def covariance(parameters):
        tt, te, ee = (like.spectra(parameters)[name][0, ell] for name in ("tt", "te", "ee"))
        return np.array([[tt + maps["tt"].noise[ell], te], [te, ee + maps["ee"].noise[ell]]]).T

    ratio = np.linalg.solve(covariance(other), covariance(point))
    chi2 = 0.7 * (2 * ell + 1) @ (np.trace(ratio, axis1=1, axis2=2) - np.log(np.linalg.det(ratio)) - 2)
    assert chi2 > 5 and -2 * like.loglike(other) == pytest.approx(chi2, rel=0.01)


def test_the_fiducial_model_fits_its_own_mock(tmp_path):
    mock = make_mock("litebird", "HI", lmax=300, output=tmp_path / "mock.json")
    result = evidence("HI", f"mock:{tmp_path / 'mock.json'}", priors=held(mock), against=None)
    assert -2 * result.statistics["max_log_l"] < 0.1
    for name in result.names:
        below = result.posterior["weight"] @ (result.posterior[name] < mock.fiducial[name])
        assert 0.16 < below < 0.84, name


@pytest.mark.parametrize("emulator", ["act", "planck"])
def test_a_mock_is_read_with_the_emulator_that_made_it(emulator, tmp_path):
    maps = "[tt]\nlmin = 30\nlmax = 2400\nwhite = 1\n[ee]\nlmin = 30\nlmax = 2400\nwhite = 1\n"
    (tmp_path / "deep.toml").write_text(f"f_sky = 0.7\n{maps}")
    like, point = made(tmp_path, tmp_path / "deep.toml", emulator=emulator)
    assert like.emulator.name == emulator and like.loglike(point) > -1e-3
    with pytest.raises(PipelineError, match="another emulator.*forecast mock --emulator"):
        joint(like.identity["data"], emulator={"act": "planck", "planck": "act"}[emulator])


def test_a_mock_cannot_reach_beyond_its_emulator():
    with pytest.raises(PipelineError, match="l = 5000.*only 2508"):
        make_mock("so", "LCDM", emulator="planck")


def test_an_oscillation_is_put_into_the_mock(tmp_path):
    model = resolve("LCDM", modulation="1 + 0.05*cos(10*log(k))")
    mock = make_mock("litebird", model, "planck18", spectra="tt,ee", output=tmp_path / "mock.json")
    like = joint(f"mock:{tmp_path / 'mock.json'}")
    point = {name: mock.fiducial[name] for name in like.emulator.inputs}
    assert like.loglike(point, lambda k: 1 + 0.05 * np.cos(10 * np.log(k))) > -0.05
    assert like.loglike(point) < -10


def test_a_ranking_tells_what_would_be_ruled_out(litebird, tmp_path, capsys):
    models = ["HI", "KMIII"]
    rank(models, "spa+bk18-r", output=tmp_path / "today")
    assert "would rule out" in str(
        rank(models, litebird[0], priors=held(litebird[1]), output=tmp_path / "tomorrow")
    )
    (row,) = (
        pair
        for pair in Outlook.of(tmp_path / "today", tmp_path / "tomorrow").pairs
        if pair[0].model == "KMIII"
    )
    assert row[0].result.log_bayes > -5 > row[1].result.log_bayes
    main(
        ["compare", str(tmp_path / "today"), str(tmp_path / "tomorrow"), "--output", str(tmp_path / "f.png")]
    )
    assert (
        "would rule out 1 of the 2" in capsys.readouterr().out
        and (tmp_path / "f.png").stat().st_size > 10_000
    )


def test_only_other_skies_can_be_added(litebird, tmp_path):
    assert select(f"{litebird[0]}+spa").name == f"spa+{litebird[0]}"
    with pytest.raises(PipelineError, match="same sky twice"):
        select(f"spa+bk18-r+{litebird[0]}")
    make_mock("so", "LCDM", spectra="tt,ee", output=tmp_path / "so.json")
    assert len(select(f"planck18-lowe+mock:{tmp_path}/so.json").parts) == 2
    with pytest.raises(PipelineError, match="same sky twice"):
        select(f"planck18+mock:{tmp_path}/so.json")
    with pytest.raises(PipelineError, match="different universes"):
        select(f"{litebird[0]}+mock:{tmp_path}/so.json")


def test_a_noise_file_equals_the_same_white_noise(tmp_path):
    np.savetxt(tmp_path / "noise.txt", [[2, 0, (2 * np.pi / 10800) ** 2], [300, 0, (2 * np.pi / 10800) ** 2]])
    sigmas = []
    for noise in ("white = 2", 'noise = "noise.txt"\ncolumn = 3'):
        (tmp_path / "own.toml").write_text(OWN + noise)
        sigmas.append(sigma_r(*made(tmp_path, tmp_path / "own.toml")))
    assert sigmas[0] == pytest.approx(sigmas[1], rel=1e-6)


def noise_of(folder, text):
    (folder / "own.toml").write_text(OWN + 'noise = "noise.csv"')
    (folder / "noise.csv").write_bytes(text.encode("utf-8-sig"))
    return read_experiment(folder / "own.toml")[1]["bb"].noise


@pytest.mark.parametrize(
    "text",
    [
        "Noise of 2027\n\nell,N\n2,1.5e-3\n\n300,2.5\n,\n",
        "Multipole;N_l^BB [\N{MICRO SIGN}K\N{SUPERSCRIPT TWO}]\r\n2;1,5E-3\r\n300;2,5\r\n",
        "N_EE N_BB l\n1 1.5e-3 2\n1 2.5 300",
        '"2","0,0015"\n"300","2,5"\n',
        "# l N\n 2\t1.5D-03 # low\n300 2.5",
    ],
)
def test_a_noise_file_is_read_however_it_was_saved(text, tmp_path):
    assert noise_of(tmp_path, text).tolist() == noise_of(tmp_path, "2 0.0015\n300 2.5").tolist()


@pytest.mark.parametrize(
    "header", ["l N_TT", "l sqrt(N_l)", "ell Dl_BB", "l N_l[K^2]", "bin sigma", "# l l(l+1) N_l/2pi"]
)
def test_a_column_that_may_be_something_else_is_not_taken_for_the_noise(header, tmp_path):
    (tmp_path / "own.toml").write_text(OWN + 'noise = "noise.txt"')
    (tmp_path / "noise.txt").write_text(f"{header}\n2 1e-6\n300 1e-6")
    with pytest.raises(PipelineError, match="column.* of .*noise.txt"):
        make_mock(tmp_path / "own.toml", "LCDM")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"spectra": "bb", "lmax": 100}, "limit only T and E"), ({"spectra": "-bb"}, "unknown map")],
)
def test_an_option_is_not_dropped_or_reversed(options, message):
    with pytest.raises(PipelineError, match=message):
        make_mock("litebird", "LCDM", **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OWN, "exactly one of"),
        (OWN + "whte = 1", "did you mean white"),
        (OWN.replace("0.5", "50") + "white = 1", "f_sky"),
        (OWN + "sigma_r = 1e-6", "out of reach"),
        (OWN + 'noise = "short.txt"', "covers l = 30 to 100"),
        (OWN + 'noise\N{NO-BREAK SPACE}= "scaled.txt"', "are called l, D_l"),
        (OWN + 'noise = "absent.txt"', "there is no file"),
    ],
)
def test_a_faulty_experiment_gets_its_cause(text, message, tmp_path):
    (tmp_path / "own.toml").write_text(text, "utf-8")
    (tmp_path / "scaled.txt").write_text("l,D_l\n2,1\n9000,1")
    (tmp_path / "short.txt").write_text("30 1\n100 1")
    with pytest.raises(PipelineError, match=message):
        make_mock(tmp_path / "own.toml", "LCDM")


def test_another_file_is_kept_and_a_damaged_one_is_named(litebird, tmp_path):
    stored = json.loads(litebird[1].text())
    stored["blocks"][0]["signal"][0].pop()
    (path := tmp_path / "mock.json").write_text(json.dumps(stored))
    with pytest.raises(PipelineError, match="--overwrite"):
        make_mock("litebird", "LCDM", output=path)
    with pytest.raises(PipelineError, match="damaged"):
        joint(f"mock:{path}")
