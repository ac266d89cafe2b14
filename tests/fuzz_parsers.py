"""Coverage-guided fuzzing of the parsers. It needs atheris, and pytest does not run it.

python tests/fuzz_parsers.py [formulas] [tables] [chains] -max_total_time=600 -timeout=5 -max_len=200
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris
import numpy as np

PARSERS = ["pyaspic.formula", "pyaspic.graph", "pipelines.priors", "pipelines.runtime.table"]
PARSERS += ["pipelines.hypothesis.modulations.table", "pipelines.likelihoods.user.chain"]

with atheris.instrument_imports(include=PARSERS):
    from pipelines.hypothesis.modulations.table import read_table
    from pipelines.likelihoods.user.chain.parameters import Choices, log_prior, split_choices, understand
    from pipelines.likelihoods.user.chain.reading import read
    from pipelines.priors import parse_assignment, parse_prior
    from pipelines.runtime.errors import PipelineError
    from pyaspic import InputError
    from pyaspic.formula import FormulaError, parse

    parse("2 phi")  # which imports the grammar of papers, so that it is instrumented too

# A byte above 127 stands for one of these words, so that mutations make more than broken UTF-8.
FORMULA_PIECES = r"""
\frac \sqrt \left( \right) \phi \varphi \alpha \over \cdot \ln \tanh \exp \rm \mathrm{ \, \{ \} \pi
M_{\rm m_P M_pl e^{ ^{ _{ \[Phi] \[CapitalLambda] Sqrt[ Subscript[ E^ *^ := V(phi)= V(h)=
phi sin max( pow( log_10 inf nan pi 1e308 1e-3 ** uniform( loguniform( normal( fixed( N_star= f=
0.5d0 1._dp dexp( np. std:: M_PI Rational( th \log_ \operatorname{ \mathcal{ \displaystyle \quad {} f(R)=
V[x_,a_]:= _?NumericQ \right. \\ .^
"""
FORMULA_WORDS = [*FORMULA_PIECES.split(), *"φαΛς√−²⁻ⁿ⁽₀ₚ½∞≈𝜙𝟐·\u00a0\u200b٣"]
FILE_PIECES = r"""
k P P_zeta P_h r ln_ log10( log 10^10 1e9* /1e-9 [1/Mpc] h/Mpc (k) unused phi \mathcal{ ζ − ² 1e308 1e-320
1d-3 0,5 -1 0 2e-9 1e-5 ns nrun n_{\rm r_{0.05} r02 weight minuslogpost params: prior: latex: min: max: null
{dist: theory: sampler: likelihood: &a *a data.parameters['n_s']= data.cosmo_arguments[ 'cosmo'] nan inf
"""
FILE_WORDS = [*FILE_PIECES.split(), "\ufeff", "\r\n", "\n  ", "\n    "]

K = np.geomspace(1e-5, 5, 12)
SPECTRA = np.column_stack([K, 2e-9 * K**-0.03, 1e-10 * K**-0.01])
SAMPLES = np.column_stack([1 + 0 * K, K, 0.96 + 0.001 * K, 0.01 * K])
#: The files of a chain, as GetDist, Cobaya and MontePython describe one.
DESCRIPTIONS = [
    {"run.paramnames": "ns n_s\nr r_{0.05}\n", "run.ranges": "ns 0.8 1.2\nr 0 N\n"},
    {"run.updated.yaml": "params:\n  ns:\n    prior: {min: 0, max: 2}\n  r: {prior: {min: 0, max: 3}}\n"},
    {
        "run.paramnames": "n_s n_s\nr r\n",
        "log.param": "".join(f"data.parameters['{x}'] = [1, 0, 2, 0.1, 1, 'cosmo']\n" for x in ("n_s", "r")),
    },
]
FOLDER = tempfile.TemporaryDirectory()


def spelt(data: bytes, words: list[str]) -> str:
    return "".join(chr(byte) if byte < 128 else words[(byte - 128) % len(words)] for byte in data)


def as_text(rows: np.ndarray) -> str:
    return "".join(" ".join(f"{value:.6g}" for value in row) + "\n" for row in rows)


def spoilt(text: str, place: int, data: bytes) -> str:
    """Return `text` with something put into it. A `place` of 0 is its start, and 255 its end."""
    at = len(text) * place // 255
    return text[:at] + spelt(data, FILE_WORDS) + text[at:]


def read_formula(text: str) -> None:
    try:
        formula = parse(text)
    except InputError as error:
        assert "\n" not in str(error)
        assert not isinstance(error, FormulaError) or 0 <= error.position <= len(text)
        return
    formula.evaluate(dict.fromkeys(formula.names, 0.5))
    formula.latex()
    for again in (formula.text, formula.plain()):
        try:
            assert parse(again).node is formula.node
        except InputError as error:  # a reading may be longer or deeper than what was typed
            assert "limit" in str(error) or "nested" in str(error)


def formulas(data: bytes) -> None:
    text = spelt(data, FORMULA_WORDS)
    read_formula(text)
    with contextlib.suppress(PipelineError):
        parse_assignment(text) if "=" in text else parse_prior(text)


def tables(data: bytes) -> None:
    choice, place = data.ljust(2, b"\0")[:2]
    header, width = [("\n", 2), ("\n", 3), ("k P\n", 2), ("k P_s P_t\n", 3)][choice % 4]
    path = Path(FOLDER.name, "table.txt")
    path.write_text(spoilt(header + as_text(SPECTRA[:, :width]), place, data[2:]), "utf-8")
    with contextlib.suppress(PipelineError):
        assert np.isfinite(read_table(path).factor({}, K)).all()


def chains(data: bytes) -> None:
    kind, which, place = data.ljust(3, b"\0")[:3]
    kind %= len(DESCRIPTIONS)
    files = DESCRIPTIONS[kind] | {
        "run.1.txt": "# weight minuslogpost ns r\n" * (kind == 1) + as_text(SAMPLES)
    }
    folder = Path(FOLDER.name, str(kind))
    folder.mkdir(exist_ok=True)
    for index, (name, text) in enumerate(files.items()):
        is_spoilt = index == which % len(files)
        (folder / name).write_text(spoilt(text, place, data[3:]) if is_spoilt else text, "utf-8")
    with contextlib.suppress(PipelineError):
        run = read(folder / "run")
        log_prior(run, understand(run, Choices()).columns.values())
    with contextlib.suppress(PipelineError):
        split_choices(f"run{{{spelt(data[3:], FILE_WORDS)}}}")


if __name__ == "__main__":
    readers = {reader.__name__: reader for reader in (formulas, tables, chains)}
    chosen = [readers[word] for word in sys.argv if word in readers] or list(readers.values())
    arguments = [word for word in sys.argv if word not in readers]
    atheris.Setup(arguments, lambda data: chosen[sum(data[:1]) % len(chosen)](data[1:]))
    atheris.Fuzz()
