"""List the data sets with their citations and state, checking each copy by a known chi^2, or download some.

    pyaspic data
    pyaspic data --download planck18+bk18

Only --likelihood exact, BK18 and your own emulators need the released files.
"""

from dataclasses import dataclass

import emulator
from pipelines.command import Parser, run
from pipelines.likelihoods.citations import PAPERS
from pipelines.likelihoods.compact import store
from pipelines.likelihoods.registry import DATASETS
from pipelines.likelihoods.released.download import download
from pipelines.likelihoods.released.folders import Folder, search_folders
from pipelines.likelihoods.released.search import find_release
from pipelines.likelihoods.released.source import MissingData
from pipelines.runtime.errors import PipelineError

__all__ = ["State", "download", "states"]


@dataclass(frozen=True)
class State:
    """One data set. `compact` and `exact` say in words whether each form can be used."""

    name: str
    compact: str
    exact: str
    is_faulty: bool
    notes: tuple[str, ...]

    def __str__(self) -> str:
        dataset = DATASETS[self.name]
        papers = ", ".join(f"arXiv:{PAPERS[key].arxiv}" for key in dataset.citations)
        rows = [("cite", papers), ("compact", self.compact), ("exact", self.exact)]
        rows += [("note", note) for note in self.notes]
        return "\n".join([f"{self.name}: {dataset.title}", *(f"  {label:8}{text}" for label, text in rows)])


def states(data_dir: Folder = None) -> list[State]:
    """Look for every data set, and check each copy found against its known chi^2."""
    next(search_folders(data_dir))  # a mistyped folder is one error, not one for each data set
    return [_state(name, data_dir) for name, dataset in DATASETS.items() if not dataset.cut_from]


def _state(name: str, data_dir: Folder) -> State:
    entries = {source: store.find(name, emulator.load(source)) for source in emulator.shipped()}
    ready = {source: entry for source, entry in entries.items() if entry}
    compact = f"ready (emulator {', '.join(ready)})" if ready else f"none; pyaspic compact --data {name}"
    notes = [note for entry in ready.values() for note in entry.notes]
    is_faulty = False
    try:
        release = find_release(name, data_dir)
    except MissingData:
        exact = f"absent; pyaspic data --download {name}"
    except PipelineError as error:
        exact, is_faulty = f"FAULTY: {error}", True
    else:
        exact = f"verified by its chi^2, in {release.folder}" if DATASETS[name].folder else "needs no files"
        notes += release.notes
    return State(name, compact, exact, is_faulty, tuple(dict.fromkeys(notes)))


def main(argv: list[str] | None = None) -> None:
    """Run the command."""
    parser = Parser("data", __doc__)
    parser.add_argument(
        "--download",
        nargs="+",
        action="extend",
        metavar="DATA",
        help="data sets to fetch, such as planck18 bk15",
    )
    parser.add_argument(
        "--data-dir", metavar="DIR", help="folder of the files (default: PYASPIC_DATA, or the cache)"
    )
    parser.add_argument("--mirror", metavar="URL", help="a web folder with copies of the official archives")
    args = parser.parse_args(argv)

    if args.download:
        download("+".join(" ".join(args.download).replace("+", " ").split()), args.data_dir, args.mirror)
        return
    if args.mirror:
        parser.error("--mirror goes with --download")
    found = states(args.data_dir)
    print(*found, sep="\n")
    print("planck18 = planck18-highl+planck18-lowt+planck18-lowe+planck18-lensing")
    print("p-act = act-dr6+planck18-lowt+sroll2 and the part of planck18-highl below ACT's multipoles")
    print("spa = p-act with tau-prior in place of sroll2, and spt3g-d1+act-planck-spt-lensing")
    if faulty := [state.name for state in found if state.is_faulty]:
        raise PipelineError(f"the files of {', '.join(faulty)} cannot be used; the list above says why")


if __name__ == "__main__":
    run(main)
