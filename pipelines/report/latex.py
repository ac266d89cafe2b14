"""The tables and the methods paragraph as LaTeX, which needs the packages booktabs and longtable."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.report.methods import Sentence, titled_definition
from pipelines.results.labels import KNOWN
from pipelines.results.old_formats import doubts
from pipelines.tables.ranking import Ranking
from pyaspic import InputError
from pyaspic.formula import is_planck_mass, parse

MOST_ON_A_PAGE = 30
GREEK = ("alpha", "beta", "gamma", "delta", "kappa", "lambda", "mu", "nu", "xi", "sigma", "phi")
SYMBOLS = {**KNOWN, "chi^2": r"\chi^2", "A_s": r"A_\mathrm{s}", "ln B": r"\ln B", "inf": r"\infty"}
SYMBOLS |= {name: f"\\{name}" for name in GREEK} | {"eps1": r"\epsilon_1"}
ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line's end, these would be read as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def escape(text: str) -> str:
    """Return LaTeX that prints `text` as it is."""
    return "".join(map(_character, " ".join(text.split())))


def _character(character: str) -> str:
    if character.isascii() or "\xc0" <= character <= "\xff":
        return ESCAPES.get(character, character) if character.isprintable() else "?"
    # pdfLaTeX knows no others. A Greek letter becomes its symbol, and the rest their code.
    letter = unicodedata.name(character, "").lower().replace("lamda", "lambda").split(" ")[-1]
    if "\u03b1" <= character <= "\u03c9":
        return "o" if letter == "omicron" else f"$\\{letter}$"
    return f"U+{ord(character):04X}"


def _typeset(text: str) -> str:
    """Escape `text`, but set the formulas of a model as mathematics."""
    parts = re.split(r"(\b(?:[VKFx] =|P\(k\) is multiplied by) [^;:]+?(?=[;:]|$))", " ".join(text.split()))
    return "".join(_formula(part) if index % 2 else _with_symbols(part) for index, part in enumerate(parts))


def _formula(clause: str) -> str:
    start, formula = re.split("(?<= =) |(?<= by) ", clause, maxsplit=1)
    if any(map(is_planck_mass, re.findall(r"\w+", formula))):  # which release 0.1.0 took for a parameter
        return _with_symbols(clause)
    try:
        latex = parse(formula).latex().replace(r"\operatorname", r"\mathrm")  # which would need amsmath
    except InputError:  # words, as for a table
        return _with_symbols(clause)
    return f"${start} {latex}$" if start.endswith("=") else f"$P(k)$ is multiplied by ${latex}$"


def _with_symbols(text: str) -> str:
    """Escape `text`, but set the names of our own parameters, and minus signs, as mathematics."""
    names = rf"(?<![\w:-])(?:{'|'.join(map(re.escape, SYMBOLS))})(?![\w:])"
    parts = re.split(rf"({names}|(?<=[( ])-(?=\d))", text)
    return "".join(
        f"${SYMBOLS.get(part, part)}$" if index % 2 else "".join(map(_character, part))
        for index, part in enumerate(parts)
    )


def methods(sentences: Sequence[Sentence]) -> str:
    """Return the methods paragraph, a sentence a line."""
    lines = [_typeset(text) + (f"~\\cite{{{','.join(keys)}}}." if keys else ".") for text, keys in sentences]
    return "\n".join([r"\begin{sloppypar}", *lines, r"\end{sloppypar}", ""])


def ranking_table(ranking: Ranking, label: str) -> str:
    """Return the table of Bayes factors, over several pages if it is long."""
    dynamics = f" from {' and '.join(ranking.dynamics)} dynamics" if ranking.dynamics else ""
    caption = (
        f"Bayes factors against {escape(ranking.reference.label)} on {escape(ranking.data)}{dynamics}, "
        r"with each model's posterior probability $P$, Kullback--Leibler divergence $D_\mathrm{KL}$, "
        r"Bayesian complexity $C$ and dimensionality $d$, best $\chi^2$ above the best of all, and the "
        "viable fraction $f$ of its prior. Each potential has the same prior probability, which its rows "
        "share."
    )
    if same := [f"{row.model} = {row.same_as}" for row in ranking.rows if row.same_as]:
        caption += f" Equal hypotheses count once, under the second name: {escape(', '.join(same))}."
    if any(row.changed_priors for row in ranking.rows):
        caption += (
            r" A $\dagger$ marks priors that are not the catalogue's; Table~\ref{tab:priors} states them."
        )
    if ranking.failures:
        caption += f" No evidence could be computed for {escape(', '.join(ranking.failures))}."
    for name, hypothesis in {
        ranking.reference.label: ranking.reference.hypothesis,
        **{row.model: row.result.hypothesis for row in ranking.rows},
    }.items():
        caption += "".join(f" {escape(doubt)}" for doubt in doubts(name, hypothesis))
    heading = [
        "Model",
        r"$\ln B$",
        "Evidence",
        "$P$",
        r"$D_\mathrm{KL}$",
        "$C$",
        "$d$",
        r"$\Delta\chi^2$",
        "$f$",
    ]
    return _table("lrlrrrrrr", heading, [_cells(row.record()) for row in ranking.rows], caption, label)


def priors_table(rankings: Sequence[Ranking]) -> str:
    """Return the table that states each model and its priors."""
    rows = dict.fromkeys(
        (rf"\raggedright {escape(row.model)}", rf"\raggedright {_breakable(titled_definition(row.result))}")
        for ranking in rankings
        for row in sorted(ranking.rows, key=lambda row: row.model.lower())
    )
    caption = "The models and their own priors, in reduced Planck units."
    return _table(
        r"p{0.22\linewidth}p{0.72\linewidth}",
        ["Model", "Definition and priors"],
        list(rows),
        caption,
        "tab:priors",
        MOST_ON_A_PAGE // 3,
    )


def _breakable(text: str) -> str:
    return _typeset(text).replace("{*}", r"{*}\allowbreak{}")


def _small(value: float) -> str:
    if value == 0:
        return "$0$"
    if value >= 0.001:
        return f"${value:.3f}$"
    mantissa, exponent = f"{value:.0e}".split("e")
    return rf"${mantissa}\times10^{{{int(exponent)}}}$"


def _cells(record: Mapping[str, Any]) -> list[str]:
    value, error = record["log_bayes"], math.ceil(100 * min(record["log_bayes_err"], 1e9)) / 100
    probability = _small(record["probability"]) if "probability" in record else ""
    return [
        escape(record["model"]) + r"$^\dagger$" * bool(record["changed_priors"]),
        f"$<{value:.2f}$" if record["is_bound"] else rf"${value:.2f}\pm{error:.2f}$" if error else "$0$",
        record["jeffreys"],
        "--" if record["same_as"] else probability,
        *(
            f"${record[name]:.1f}$" if name in record else ""
            for name in ("kl", "complexity", "dimensionality", "delta_chi2")
        ),
        _small(record["viable_fraction"]),
    ]


def _table(
    columns: str,
    heading: Sequence[str],
    rows: Sequence[Sequence[str]],
    caption: str,
    label: str,
    most: int = MOST_ON_A_PAGE,
) -> str:
    head = [r"\toprule", " & ".join(heading) + r" \\", r"\midrule"]
    body = [" & ".join(cells) + r" \tabularnewline" for cells in rows]
    titled = rf"\caption{{{caption}}}\label{{{label}}}"
    size = r"\footnotesize\setlength{\tabcolsep}{3pt}"
    if len(rows) <= most:
        start = [
            r"\begin{table*}",
            r"\centering",
            titled + r"\medskip",
            size,
            rf"\begin{{tabular}}{{{columns}}}",
            *head,
        ]
        end = [r"\bottomrule", r"\end{tabular}", r"\end{table*}"]
    else:
        start = [
            rf"\begingroup{size}\setlength{{\LTcapwidth}}{{\linewidth}}",
            rf"\begin{{longtable}}{{{columns}}}",
            titled + r"\\",
        ]
        start += [*head, r"\endfirsthead", *head, r"\endhead", r"\bottomrule", r"\endfoot"]
        end = [r"\end{longtable}", r"\endgroup"]
    return "\n".join([r"% Needs \usepackage{booktabs,longtable}.", *start, *body, *end, ""])
