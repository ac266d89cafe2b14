"""Downloads, from a server on the loopback interface."""

import dataclasses
import io
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from pipelines.data import download, main
from pipelines.likelihoods import fiducial, joint, load
from pipelines.likelihoods.registry import DATASETS
from pipelines.runtime.cache import cache_dir
from pipelines.runtime.errors import PipelineError

STEM = "desi_bao_dr2/desi_gaussian_bao_ALL_GCcomb"

OFFICIAL = [dataset.url for dataset in DATASETS.values() if dataset.url]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path not in self.server.files:
            self.send_error(404)
            return
        body = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", len(body) + self.server.withheld)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """The server, to which every official address is turned."""
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.files, http.requests, http.withheld = {}, [], 0
        http.url = f"http://127.0.0.1:{http.server_port}"
        for name, dataset in DATASETS.items():
            url = f"{http.url}/{dataset.url.rpartition('/')[2]}"
            monkeypatch.setitem(DATASETS, name, dataclasses.replace(dataset, url=url))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield http
        http.shutdown()


def test_every_official_address_is_encrypted():
    assert OFFICIAL and [url for url in OFFICIAL if not url.startswith("https://")] == []


def tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def toy_bao(sigmas=1):
    """Files in DESI's format whose 13 rows each lie `sigmas` from the test point."""
    point = fiducial.spectra()
    row = f"0.51 {point['bao_DM'][1] / point['rdrag'] + sigmas} DM_over_rs\n"
    covariance = "\n".join(" ".join(map(str, line)) for line in np.eye(13))
    return {f"bao_data-2.6/{STEM}_mean.txt": 13 * row, f"bao_data-2.6/{STEM}_cov.txt": covariance}


@pytest.fixture
def toy(server, monkeypatch):
    monkeypatch.setitem(DATASETS, "desi-dr2", dataclasses.replace(DATASETS["desi-dr2"], chi2=13.0))
    server.files["/v2.6.tar.gz"] = tarball(toy_bao())


def test_download_lands_in_the_cache_once(server, toy, capsys):
    main([])
    assert "absent; pyaspic data --download desi-dr2" in capsys.readouterr().out
    for _ in range(2):
        main(["--download", "DESI-DR2"])
    assert server.requests == ["/v2.6.tar.gz"]
    assert load("desi-dr2").loglike(fiducial.spectra()) == pytest.approx(-6.5)
    main([])
    listing = capsys.readouterr().out
    assert f"verified by its chi^2, in {cache_dir() / 'data'}" in listing and "arXiv:2503.14738" in listing


def test_a_plain_table_is_downloaded_and_replaces_its_stand_in(server, tmp_path):
    r = np.linspace(0, 0.08, 101)
    rows = np.c_[r, np.exp(-0.5 * ((r - 0.014) / 0.0128) ** 2)]
    server.files["/BK18_r_likelihood_20210607.txt"] = "\n".join(f"{x} {y}" for x, y in rows).encode()
    before = joint("bk18-r", data_dir=tmp_path)
    download("tau-prior+bk18-r", tmp_path, report=lambda line: None)
    assert server.requests == ["/BK18_r_likelihood_20210607.txt"]
    assert len(joint("bk18-r", data_dir=tmp_path).notes) == len(before.notes) - 1


def test_mirror_replaces_the_address(server, toy, tmp_path):
    server.files = {"/copies/v2.6.tar.gz": server.files["/v2.6.tar.gz"]}
    main(["--download", "desi-dr2", "--mirror", f"{server.url}/copies/", "--data-dir", str(tmp_path / "new")])
    assert (tmp_path / f"new/bao_data/{STEM}_cov.txt").is_file()


@pytest.mark.parametrize(
    ("body", "withheld", "message"),
    [
        (None, 0, "HTTP 404"),
        (tarball(toy_bao())[:150], 99, "download of .* failed"),
        (tarball(toy_bao())[:150], 0, "cut short"),
        (b"<html>Sign in</html>", 0, "not an archive"),
        (tarball({"readme": "moved"}), 0, "has no desi_gaussian"),
        (tarball(dict([*toy_bao().items()][:1])), 0, "cov.txt is missing"),
        (tarball(toy_bao(sigmas=2)), 0, "chi\\^2 = 52.000"),
    ],
    ids=["absent", "dropped", "partial", "page", "other", "incomplete", "wrong numbers"],
)
def test_broken_download_leaves_nothing_and_the_next_one_works(body, withheld, message, server, toy):
    good = server.files
    server.files, server.withheld = {"/v2.6.tar.gz": body} if body else {}, withheld
    with pytest.raises(PipelineError, match=message):
        download("desi-dr2")
    assert list((cache_dir() / "data").iterdir()) == []
    server.files, server.withheld = good, 0
    download("desi-dr2")
    assert load("desi-dr2").loglike(fiducial.spectra()) == pytest.approx(-6.5)


def test_faulty_copy_is_listed_and_then_replaced_but_kept(toy, capsys):
    download("desi-dr2")
    (cache_dir() / f"data/bao_data/{STEM}_mean.txt").write_text("my notes")
    with pytest.raises(PipelineError, match="desi-dr2 cannot be used"):
        main([])
    assert "FAULTY" in capsys.readouterr().out
    download("desi-dr2")
    main([])
    (kept,) = (cache_dir() / "data/bao_data/desi_bao_dr2.replaced-1").glob("*mean.txt")
    assert kept.read_text() == "my notes"


def test_archive_writes_nothing_outside_its_folder(server, toy, tmp_path):
    server.files["/v2.6.tar.gz"] = tarball(toy_bao() | {"../../stray": "x", str(tmp_path / "stray"): "x"})
    download("desi-dr2")
    assert list(tmp_path.rglob("stray")) == []


@pytest.mark.parametrize(
    ("name", "folder", "nested"),
    [
        ("planck18-highl", "planck_2018_pliklite_native", True),
        ("sroll2", "planck_sroll2_lowE_native", False),
        ("planck18-lensing", "planck_supp_data_and_covmats", True),
    ],
)
def test_released_files_arrive_whole(name, folder, nested, server, spectra, data_dir, tmp_path):
    file = DATASETS[name].url.rpartition("/")[2]
    where = (data_dir, folder) if nested else (data_dir / folder,)
    archive = shutil.make_archive(tmp_path / "archive", "zip" if file.endswith(".zip") else "gztar", *where)
    server.files[f"/{file}"] = (tmp_path / archive).read_bytes()
    download(name)
    assert (
        load(name).loglike(spectra, A_planck=1) == load(name, data_dir).loglike(spectra, A_planck=1)
    ).all()


@pytest.mark.parametrize("sign", ["data", "code", "variable"])
def test_download_into_cobayas_packages_folder_goes_where_cobaya_looks(
    sign, server, toy, tmp_path, monkeypatch
):
    packages = tmp_path / "packages"
    if sign == "variable":
        monkeypatch.setenv("COBAYA_PACKAGES_PATH", str(packages))
    else:
        (packages / sign).mkdir(parents=True)
    for _ in range(2):
        download("desi-dr2", packages)
    assert (packages / f"data/bao_data/{STEM}_cov.txt").is_file() and not (packages / "bao_data").exists()
    assert len(server.requests) == 1
    assert load("desi-dr2", packages).loglike(fiducial.spectra()) == pytest.approx(-6.5)
