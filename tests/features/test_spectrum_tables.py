"""Tables of P(k): which column is read as what."""

import numpy as np
import pytest

from pipelines.evidence import evidence
from pipelines.hypothesis import from_definition, resolve
from pipelines.results import load
from pipelines.runtime.errors import PipelineError

K = np.geomspace(1e-5, 5, 60)
SCALAR, TENSOR = 2.1e-9 * (K / 0.05) ** -0.035, 2.9e-10 * (K / 0.05) ** -0.0175
EFOLDS = 55 - np.log(K / 0.05)
FIELD = np.sqrt(4 * EFOLDS + 2)


def saved(folder, header, *columns, separator=" "):
    np.savetxt(folder / "table.txt", np.column_stack(columns), header=header, delimiter=separator)
    return folder / "table.txt"


def outcome(path):
    """The tilt and the tensor-to-scalar ratio that are read, or why the table is refused."""
    try:
        priors = resolve(path).priors
    except PipelineError as error:
        return str(error)
    return priors["n_s"].value, priors["r"].value


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("k N phi P_S P_T", (K, EFOLDS, FIELD, SCALAR, TENSOR)),
        ("k P_ad P_tens", (K, SCALAR, TENSOR)),
        ("k Pk_scalar Pk_tensor", (K, SCALAR, TENSOR)),
        ("k P_zeta r", (K, SCALAR, TENSOR / SCALAR)),
        ("k P_gw P_R", (K, TENSOR, SCALAR)),
        ("k ln(10^10 P_R) log10_r", (K, np.log(1e10 * SCALAR), np.log10(TENSOR / SCALAR))),
        ("ln k log10 P_t ln P_s", (np.log(K), np.log10(TENSOR), np.log(SCALAR))),
        ("k 1e9*P_s P_t/1e-10", (K, 1e9 * SCALAR, 1e10 * TENSOR)),
        ("k(Mpc^-1) Delta^2_t(k) Delta_s^2(k)", (K, TENSOR, SCALAR)),
        (r"$k$ $\mathcal{P}_\mathrm{GW}$ $\mathcal{P}_\zeta(k)$", (K, TENSOR, SCALAR)),
        ("P(k) versus k\n1:k [1/Mpc] 2:P_scalar(k) 3:P_tensor(k)", (K, SCALAR, TENSOR)),
        ("ln(k) k P_ζ P_h r unused", (np.log(K), K, SCALAR, TENSOR, TENSOR / SCALAR, np.nan * K)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_known_names_are_read(tmp_path, header, columns):
    assert outcome(saved(tmp_path, header, *columns)) == pytest.approx((0.965, 0.29 / 2.1), rel=1e-4)


@pytest.mark.parametrize(
    ("header", "columns", "cause"),
    [
        ("k P_iso P_R", (K, TENSOR, SCALAR), "'P_iso', which is not known; name the columns"),
        ("k P_R P_grav", (K, SCALAR, TENSOR), "'P_grav', which is not known"),
        ("k P_matter", (K, SCALAR), "'P_matter', which is not known"),
        ("k P [Mpc^3]", (K, SCALAR), "not known"),
        ("k [1/Gpc] P", (K, SCALAR), "not known"),
        ("k/k_star P", (K, SCALAR), "not known"),
        ("q P_tens", (K, TENSOR), "'q', which is not known"),
        ("the spectrum of tensors", (K, TENSOR), "cannot tell"),
        ("k P_gw", (K, TENSOR), "none of P_zeta"),
        ("k P_s P_R", (K, SCALAR, SCALAR * K**0.01), "they differ"),
        ("k P_t P_s\nk P_s P_t", (K, SCALAR, TENSOR), "two headers"),
        ("k P_zeta", (K, FIELD), "near 2e-9"),
        ("", (K, np.log(1e10 * SCALAR)), "near 2e-9"),
        ("k P_zeta P_h", (K, SCALAR, 1e10 * TENSOR), "scaled as P_zeta"),
        ("k P_s P_t", (np.r_[K, K], np.r_[SCALAR, SCALAR], np.r_[TENSOR, 2 * TENSOR]), "two values at one k"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_other_name_or_size_is_refused(tmp_path, header, columns, cause):
    assert cause in outcome(saved(tmp_path, header, *columns))


@pytest.mark.parametrize("name", ["P_h", "r"])
def test_a_factor_cannot_stand_beside_a_spectrum(tmp_path, name):
    with pytest.raises(PipelineError, match="two factors"):
        resolve("NI", modulation=saved(tmp_path, f"k factor {name}", K, K**0, TENSOR))


def test_the_summary_says_which_columns_were_used(tmp_path):
    path = saved(tmp_path, "k N phi P_S P_T", K, EFOLDS, FIELD, SCALAR, TENSOR)
    evidence(path, against=None, output=tmp_path / "table.h5")
    summary = " ".join(str(load(tmp_path / "table.h5")).split())
    assert "P_zeta from 'P_S', P_h from 'P_T'; not used: 'N', 'phi'" in summary


def test_a_stored_table_keeps_its_text(tmp_path):
    definition = resolve(saved(tmp_path, "", K, SCALAR)).definition
    definition["modulation"]["text"] = "the table table.txt from k = 1e-05 to 5/Mpc, held flat beyond it"
    assert from_definition(definition).definition == definition
