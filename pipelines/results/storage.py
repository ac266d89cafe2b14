"""The result file: plain HDF5, with numbers as attributes, samples as datasets and the rest as JSON.

A release may add attributes, columns and JSON keys without changing `FORMAT_VERSION`: readers
ignore what they do not know. The version rises only if something here changes its meaning.
"""

import dataclasses
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pipelines.results.budget import Budget
from pipelines.results.record import Record, Reference
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.files import atomic_hdf5

FORMAT = "pyaspic-result"
FORMAT_VERSION = 1
PACKED = {"shuffle": True, "compression": "gzip", "compression_opts": 1, "fletcher32": True}
JSON_FIELDS = (
    "hypothesis",
    "priors",
    "names",
    "shared",
    "identity",
    "statistics",
    "diagnostics",
    "settings",
    "provenance",
    "verification",
    "notes",
    "citations",
)


def save(result: Record, path: str | Path, *, replace: bool = True) -> None:
    """Write `result` to `path`, atomically. Unless `replace` is true, a file there is a `FileExistsError`."""
    with atomic_hdf5(path, replace) as file:
        file.attrs.update(
            format=FORMAT,
            format_version=FORMAT_VERSION,
            label=result.label,
            title=result.title,
            data=result.data,
            dynamics=result.dynamics or "",
            against=result.reference.label if result.reference else "",
            is_bound=int(result.is_bound),
            log_z=result.log_z,
            log_z_err=result.log_z_err,
            log_bayes=result.log_bayes,
            log_bayes_err=result.log_bayes_err,
        )
        run = file.create_group("run", track_order=True)
        for name in JSON_FIELDS:
            run.attrs[name] = _to_json(getattr(result, name))
        run.attrs["reference"] = _to_json(result.reference and dataclasses.asdict(result.reference))
        run.attrs["budget"] = _to_json(result.budget and dataclasses.asdict(result.budget))
        run.attrs["errors"] = _to_json({"log_z": result.log_z_errors, "log_bayes": result.log_bayes_errors})
        _write_columns(file, "posterior", result.posterior)
        if result.nested is not None:
            _write_columns(file, "nested", result.nested)
        if result.cube is not None:
            file.create_dataset("cube", data=result.cube, chunks=(len(result.cube), 1), **PACKED)


def read(path: str | Path, columns: Collection[str] | None = None) -> dict[str, Any]:
    """Return the fields of the `Record` in a file, of whose samples only `columns` if they are given."""
    source = Path(path).expanduser()
    if not source.is_file():
        problem = "is a folder" if source.is_dir() else "does not exist"
        raise PipelineError(f"{path} {problem}; give a file written by pyaspic evidence")
    foreign = PipelineError(f"{path} is not a pyaspic result; give a file written by pyaspic evidence")
    with source.open("rb") as stream:
        if stream.read(8) != b"\x89HDF\r\n\x1a\n":
            raise foreign
        try:
            with h5py.File(stream, "r") as file:
                if str(file.attrs.get("format")) != FORMAT:
                    raise foreign
                if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                    raise PipelineError(
                        f"{path} is in format {version}, newer than the format {FORMAT_VERSION} "
                        "of this release; upgrade pyaspic"
                    )
                return _read(file, source, columns)
        except PipelineError:
            raise
        except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise PipelineError(f"{path} is damaged or cut short; copy it again or repeat its run") from error


def _to_json(value: Any) -> str:
    return json.dumps(value, default=lambda array: array.tolist())


def _write_columns(file: h5py.File, name: str, columns: Mapping[str, np.ndarray]) -> None:
    group = file.create_group(name, track_order=True)
    for key, column in columns.items():
        group.create_dataset(key, data=column, dtype=float, chunks=np.shape(column), **PACKED)


def _read_columns(group: h5py.Group, only: Collection[str] | None = None) -> dict[str, np.ndarray]:
    return {name: group[name][()] for name in group if only is None or name in ("weight", *only)}


def _budget(stored: dict[str, Any] | None) -> Budget | None:
    return Budget(stored["independent"], stored["shared"]) if stored else None


def _reference(stored: dict[str, Any]) -> Reference:
    known = {
        field.name: stored[field.name] for field in dataclasses.fields(Reference) if field.name in stored
    }
    return Reference(**{**known, "budget": _budget(known.get("budget"))})


def _read(file: h5py.File, path: Path, columns: Collection[str] | None) -> dict[str, Any]:
    run = file["run"].attrs
    reference = json.loads(run["reference"])
    posterior = _read_columns(file["posterior"], columns)
    if {column.shape for column in posterior.values()} != {posterior["weight"].shape}:
        raise ValueError("the posterior's columns differ in length")
    return dict(
        label=file.attrs["label"],
        title=file.attrs["title"],
        log_z=float(file.attrs["log_z"]),
        log_z_err=float(file.attrs["log_z_err"]),
        is_bound=bool(file.attrs["is_bound"]),
        budget=_budget(json.loads(run.get("budget", "null"))),
        reference=reference and _reference(reference),
        posterior=posterior,
        path=path,
        nested=_read_columns(file["nested"]) if columns is None and "nested" in file else None,
        cube=file["cube"][()] if columns is None and "cube" in file else None,
        **{name: json.loads(run[name]) for name in JSON_FIELDS},
    )
