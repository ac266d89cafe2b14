"""Which files belong to the chains that a user names."""

import re
from pathlib import Path

from pipelines.runtime.errors import PipelineError

DESCRIPTIONS = (".updated.yaml", ".paramnames")


def beside(root: Path, ending: str) -> Path:
    """Return the file that has the common root and this ending."""
    return root.with_name(root.name + ending)


def root_of(named: str | Path) -> Path:
    """Return the common root of chains, given that, one of their files, or a folder with one run."""
    path = Path(named).expanduser()
    stem = re.sub(r"\.(txt|paramnames|ranges|(updated|input)\.yaml)$", "", path.name)
    for name in filter(None, (path.name, stem, re.sub(r"[._]\d+$", "", stem) * (stem != path.name))):
        if _is_described(path.with_name(name)):
            return path.with_name(name)
    roots = {
        file.with_name(file.name.removesuffix(ending))
        for ending in DESCRIPTIONS
        for file in (path.glob(f"*{ending}") if path.is_dir() else ())
    }
    if len(roots) > 1:
        raise PipelineError(f"{path} holds several runs; name one of {', '.join(sorted(map(str, roots)))}")
    return roots.pop() if roots else path.resolve() if path.is_dir() else path


def chain_files(root: Path, single: bool) -> list[Path]:
    """Return ``ROOT.1.txt`` and so on, or ``ROOT_1.txt`` and so on, or ``ROOT.txt``.

    A numbered file that has a description of its own is another run. `single` says that the sampler
    writes ``ROOT.txt`` alone.
    """
    texts = [path for path in sorted(root.parent.glob("*.txt")) if path.name.startswith(root.name)]
    texts = [path for path in texts if path.stem == root.name or not _is_described(path.with_suffix(""))]
    endings = ("",) if single else (r"\.\d+", r"_\d+", "")
    found = [[path for path in texts if re.fullmatch(end, path.stem[len(root.name) :])] for end in endings]
    kinds = list(filter(None, found))
    if not kinds:
        raise PipelineError(
            f"there are no chains {root}.txt, {root}_1.txt or {root}.1.txt; give their common root"
        )
    if len(kinds) > 1 and not (found[0] and beside(root, ".updated.yaml").is_file()):
        raise PipelineError(
            f"both {kinds[0][0]} and {kinds[1][0]} could be chains of {root}; move away those of another run"
        )
    return kinds[0]


def _is_described(root: Path) -> bool:
    return any(beside(root, ending).is_file() for ending in DESCRIPTIONS)
