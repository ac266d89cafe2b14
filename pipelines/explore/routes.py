"""The page's requests and their answers, which are JSON that holds pieces of escaped HTML."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flask import Flask, render_template, request
from werkzeug.exceptions import HTTPException

from pipelines.explore import chart, form, mathml
from pipelines.explore.jobs import Job, Jobs
from pipelines.explore.preview import Preview, preview
from pipelines.hypothesis import all_labels
from pipelines.hypothesis.energy_scales import G_STAR
from pipelines.hypothesis.points import own_names, quantile_of
from pipelines.likelihoods import joint
from pipelines.marginal.regions import Regions, regions_of
from pipelines.posterior import Posterior
from pipelines.priors.text import parse_term
from pipelines.results import summary
from pipelines.runtime.errors import PipelineError
from pyaspic import catalogue

LARGEST_REQUEST = 200_000


@functools.cache
def regions(data: str) -> Regions:
    """Return the contours of `data`."""
    return regions_of(joint(data), progress=True)


def application(data: Sequence[str], jobs: Jobs, output: Path) -> Flask:
    """Return the page, which offers `data`, computes through `jobs`, and saves below `output`."""
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = LARGEST_REQUEST
    app.jinja_env.globals |= {"frame": chart, "symbol": mathml.symbol, "summary": summary, "g_star": G_STAR}
    app.jinja_env.filters["figures"] = _figures

    @app.get("/")
    def page() -> str:
        titles = {label: getattr(catalogue.get(label.split(":")[0]), "title", "") for label in all_labels()}
        return render_template(
            "page.html", models=titles, data=[*zip(data, data, strict=True)], reheating=form.REHEATING
        )

    @app.post("/view")
    def view() -> dict[str, Any]:
        return _view(form.read(_part("fields", dict), data))

    @app.post("/start")
    def start() -> dict[str, Any]:
        return _report(jobs.start(form.read(_part("fields", dict), data)))

    @app.post("/status")
    def status() -> dict[str, Any]:
        return _report(jobs[_part("job", str)])

    @app.post("/cancel")
    def cancel() -> dict[str, Any]:
        job = jobs[_part("job", str)]
        jobs.cancel(job)
        return _report(job)

    @app.post("/save")
    def save() -> dict[str, Any]:
        job = jobs[_part("job", str)]
        shown = preview(job.form.defined(), regions(job.form.data), _positions())
        texts = {f"{c.name}.svg": render_template("chart.svg", chart=c) for c in shown.charts}
        paths = jobs.save(job, texts, output)
        return {"saved": f"Saved in {paths[0].parent}: {', '.join(path.name for path in paths)}."}

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[dict[str, Any], int]:
        return {"problem": error.description}, error.code or 500

    def mendable(error: Exception) -> tuple[dict[str, Any], int]:
        return {"problem": str(error)}, 400

    for kind in (*form.MENDABLE, OSError):
        app.register_error_handler(kind, mendable)
    return app


def _part(key: str, kind: type) -> Any:
    """Return an entry of the request, or an empty one if it has none."""
    try:
        body = request.get_json()
    except RecursionError:
        body = None
    if not (isinstance(body, dict) and isinstance(part := body.get(key, kind()), kind)):
        raise PipelineError(f"cannot read the request's {key}")
    return part


def _positions() -> dict[str, float]:
    positions = _part("positions", dict)
    return {name: float(u) for name, u in positions.items() if isinstance(u, int | float) and 0 <= u <= 1}


def _view(read: form.Form) -> dict[str, Any]:
    errors = {read.error.key: str(read.error)} if read.error else {}
    shown = None
    if hypothesis := read.hypothesis:
        try:
            Posterior(hypothesis, joint(read.data))  # refuses what the evidence would
            positions = _positions()
            for name, text in _part("typed", dict).items():
                try:
                    positions[name] = _typed_position(read, positions, name, text)
                except form.MENDABLE as error:
                    errors[form.PRIOR + name] = str(error)
            shown = preview(hypothesis, regions(read.data), positions)
        except form.MENDABLE as error:
            errors[read.main_field] = str(error)
    return {
        "errors": errors,
        "formula": "".join(mathml.lagrangian(read.model)) if read.model else "",
        "parameters": _parameters(read, shown) if read.model else None,
        "plots": render_template("plots.html", shown=shown) if shown else None,
        "command": read.command if shown else "",
    }


def _typed_position(read: form.Form, positions: dict[str, float], name: str, text: object) -> float:
    value = parse_term(str(text))
    if name not in own_names(read.defined()) or isinstance(value, str):
        raise PipelineError(f"give {name} a number")
    return quantile_of(read.defined(), positions, name, value)


def _parameters(read: form.Form, shown: Preview | None) -> list[dict[str, Any]]:
    quantiles, point = (shown.quantiles, shown.point) if shown else ({}, {})
    tracks = {name: index for index, name in enumerate(quantiles)}
    return [
        {
            "name": name,
            "symbol": mathml.symbol(name),
            "default": default or "fixed by A_s",
            "position": quantiles.get(name),
            "track": tracks.get(name),
            "value": f"{point[name]:.6g}" if math.isfinite(point.get(name, math.nan)) else "",
        }
        for name, default in read.defaults.items()
    ]


def _report(job: Job) -> dict[str, Any]:
    stage = job.stage  # read first: all that the job found is there by the time that this is empty
    ranking = job.ranking if stage else None
    return {
        "job": job.name,
        "command": job.form.command,
        "stage": stage,
        "seconds": int(job.seconds),
        "progress": [ranking.done(), ranking.count] if ranking else None,
        "message": job.message,
        "result": render_template("result.html", result=job.result, place=job.place) if job.result else "",
    }


def _figures(value: float, name: str) -> str:
    digits = ".4f" if name == "n_s" else ".1f" if name == "N_star" else ".2f" if "log" in name else "#.3g"
    mantissa, _, power = f"{value:{digits}}".replace("-", "\N{MINUS SIGN}", value < 0).partition("e")
    return f"{mantissa} × {chart.power_of_ten(int(power))}" if power else mantissa
