"""The benchmarks' data are downloaded from a local server, and the catalogue is checked against the real files."""

import gzip
import hashlib
import io
import re
import tarfile
import threading
import tomllib
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.importorskip("pooch", reason="needs the bench extra")

CATALOGUE = tomllib.loads((Path(__file__).parents[2] / "benchmarks/sources.toml").read_text("utf-8"))
SPECTRA, REFERENCES = b"400;402\n0.12345678;0.5\n0.25;1\n", b"year;tbc\n2009;1.5\n2013;8\n"
CONVERTED = b"split,year,tbc,400,402\ntrain,2009,1.5,0.123457,0.5\ntest,2013,8,0.25,1\n"
NAME = "spectra/roots.csv.gz"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def script(benchmark_module):
    return benchmark_module("fetch_data")


@pytest.fixture
def site(script, tmp_path, monkeypatch):
    """A server in place of GitHub, an empty data folder, and a catalogue of one dataset from two files."""
    served, requests = tmp_path / "served", []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    def publish(name, content):
        path = served / "lab/roots/c0ffee" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return {"github": "lab/roots", "commit": "c0ffee", "path": name, "sha256": sha256(content)}

    sources = [publish("data/X #1.csv", SPECTRA), publish("data/Y.csv", REFERENCES)]
    datasets = {NAME: {"credit": "A lab", "convert": "cassava", "sha256": sha256(CONVERTED), "sources": sources}}
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(script, "GITHUB", address + "/{repository}/{commit}/{path}")
        monkeypatch.setattr(script, "catalogue", lambda: datasets)
        monkeypatch.setenv("TWOVIEWS_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield SimpleNamespace(publish=publish, datasets=datasets, requests=requests, folder=tmp_path / "data")
        server.shutdown()


def test_a_dataset_is_downloaded_and_converted_once(script, site, capsys):
    assert script.main([]) == script.main(["spectra"]) == 0
    assert gzip.decompress((site.folder / NAME).read_bytes()) == CONVERTED
    assert len(site.requests) == 2
    assert f"checked  {NAME}: A lab" in capsys.readouterr().out


@pytest.mark.parametrize(("fault", "cause"), [("changed", "SHA256"), ("gone", "404"), ("conversion", "conversion")])
def test_a_fault_is_named_leaves_no_file_and_does_not_stop_the_rest(fault, cause, script, site, capsys):
    site.datasets["copy.csv"] = {"credit": "", "sha256": sha256(b"1\n"), "sources": [site.publish("one.csv", b"1\n")]}
    if fault == "changed":
        site.publish("data/Y.csv", REFERENCES.replace(b"8", b"9"))
    elif fault == "gone":
        site.datasets[NAME]["sources"][1]["commit"] = "decade"
    else:
        site.datasets[NAME]["sha256"] = sha256(b"something else")

    assert script.main([]) == 1
    assert re.search(f"FAILED   {NAME}: .*{cause}", capsys.readouterr().out)
    assert list(site.folder.glob("spectra/*")) == []
    assert (site.folder / "copy.csv").read_bytes() == b"1\n"


def test_another_file_of_that_name_is_kept_and_reported(script, site, capsys):
    (site.folder / "spectra").mkdir(parents=True)
    (site.folder / NAME).write_bytes(gzip.compress(b"mine"))
    assert script.main([]) == 1
    assert "Move it away" in capsys.readouterr().out
    assert gzip.decompress((site.folder / NAME).read_bytes()) == b"mine"


def test_an_unknown_name_lists_the_known(script, site):
    with pytest.raises(SystemExit, match=NAME):
        script.main(["cells"])


def test_members_of_an_archive_share_one_download(script, site):
    members, packed = {"images/a.bin": b"first", "images/b.bin": b"second"}, io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    source = site.publish("images.tar.gz", packed.getvalue())
    for name, content in members.items():
        member = {"url": script.address_of(source), "member": name, "sha256": source["sha256"]}
        site.datasets[name] = {"credit": "", "sha256": sha256(content), "sources": [member]}

    assert script.main(["images"]) == 0
    assert {name: (site.folder / name).read_bytes() for name in members} == members
    assert len(site.requests) == 1


def test_a_member_of_a_wheel_is_fetched_through_pip(script, site, tmp_path, monkeypatch):
    wheel = tmp_path / "roots-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("roots/table.csv", "1\n")
        archive.writestr("roots-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: roots\nVersion: 1\n")
        archive.writestr("roots-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    source = {"wheel": "roots==1", "member": "roots/table.csv", "sha256": sha256(wheel.read_bytes())}
    assert script.download(source, site.folder).read_text() == "1\n"


def test_every_source_is_pinned(script, benchmark_module):
    for dataset in CATALOGUE.values():
        assert "convert" not in dataset or hasattr(benchmark_module("_conversions"), dataset["convert"])
        for source in dataset["sources"]:
            assert re.fullmatch("[0-9a-f]{64}", source["sha256"])
            assert "github" not in source or re.fullmatch("[0-9a-f]{40}", source["commit"])


def test_the_catalogue_describes_the_files_that_the_tests_use(script, data):
    used = {name: dataset for name, dataset in CATALOGUE.items() if not name.startswith("unseen/")}
    assert [name for name, dataset in used.items() if script.checksum(data / name) != dataset["sha256"]] == []


def test_each_conversion_gives_the_file_that_the_catalogue_describes(script, data, tmp_path):
    """This downloads nothing: it takes the sources that fetch_data.py has kept."""
    downloads = data / script.DOWNLOADS
    kept = {
        name: dataset
        for name, dataset in CATALOGUE.items()
        if all((downloads / source["sha256"]).exists() for source in dataset["sources"])
    }
    if not kept:
        pytest.skip("TWOVIEWS_DATA has no downloads of fetch_data.py")
    for name, dataset in kept.items():
        path = tmp_path / Path(name).name
        script.convert(dataset, [script.download(source, downloads) for source in dataset["sources"]], path)
        assert script.checksum(path) == dataset["sha256"], name
