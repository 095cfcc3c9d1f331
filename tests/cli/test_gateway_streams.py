"""An answer that is being sent follows what changes meanwhile."""

import io
import os
import zipfile

import pytest

from gateway_client import begin, finish

LARGE = 2 << 20  # far more than a Unix socket holds, so the gateway waits for the client
TARGETS = {"archive": "/files/archive?path=/sessions/p1/work", "list": "/files/list?path=/sessions/p1/work",
           "tree": "/files/tree?path=/sessions/p1/work", "raw": "/files/raw?path=/sessions/p1/work/large",
           "read": "/files/read?path=/sessions/p1/work/large"}


@pytest.fixture
def work(sh, volume):
    """Each route's answer for it is large, and has `later` or the end of `large` last."""
    path = volume / "sessions/p1/work"
    sh(f"mkdir -p {path}/later; head -c {LARGE} /dev/urandom > {path}/large")
    for number in range(2000):
        os.mknod(path / f"later-{number:0200}", 0o644)
    return path


@pytest.fixture
def gateway(start_gateway, top, work):
    return start_gateway("--listen", f"unix:{top}/socket")


@pytest.fixture
def project(bulkhead, top):
    def call(command, *words):
        result = bulkhead("project", command, "--config", top / "config", *words)
        assert result.returncode == 0, result.stderr

    return call


def download(gateway, route, meanwhile, project="P"):
    with begin(gateway.address, TARGETS[route], {"X-Project-Id": project}) as response:
        assert response.status == 200
        start = response.read(100)
        meanwhile()
        rest, is_whole = finish(response)
    return start + rest, is_whole


def write_secrets(work):
    (work / "later/SECRET").write_text("SECRET")
    with open(work / "large", "r+b") as large:
        large.write(b"SECRET" * (LARGE // 6))


@pytest.mark.parametrize("route", TARGETS)
@pytest.mark.parametrize("change", ["move-root", "remove-root", "delete", "rename", "rename and delete"])
def test_a_download_breaks_when_its_files_change_owner(gateway, project, sh, volume, work, route, change):
    def hand_over():
        moved = volume / "sessions/q1/work"
        if change.startswith("rename"):
            work.rename(moved)
        else:
            project(change, *{"move-root": [work.parent, "--to", "Q"], "remove-root": ["P", work.parent],
                              "delete": ["P"]}[change])
        write_secrets(moved if change.startswith("rename") else work)
        if change == "rename and delete":
            sh(f"rm -r {moved}")

    body, is_whole = download(gateway, route, hand_over)
    assert not is_whole and b"SECRET" not in body
    assert [(each["route"], each["refusal_reason"]) for each in gateway.refusals()] == [
        (route, "unknown_project" if change == "delete" else "project_mismatch")]


@pytest.mark.parametrize("route", TARGETS)
def test_a_download_breaks_when_its_share_is_withdrawn(gateway, project, work, route):
    project("share", "P", work, "--with", "Q")
    assert download(gateway, route, lambda: None, "Q")[1]
    assert not download(gateway, route, lambda: project("unshare", "P", work), "Q")[1]


@pytest.mark.parametrize("route", ["archive", "raw"])
def test_a_download_breaks_when_one_file_moves_to_another_project(gateway, volume, work, route):
    assert not download(gateway, route, lambda: (work / "large").rename(volume / "sessions/q1/large"))[1]


def test_an_archive_never_holds_what_is_denied_meanwhile(gateway, sh, top, work):
    def deny():
        sh(f"""cd {top}/config/projects; sed 's|read_only|deny: [{work}/later], &|' P.yaml > .new; mv .new P.yaml""")
        (work / "later/SECRET").touch()

    body, is_whole = download(gateway, "archive", deny)
    names = zipfile.ZipFile(io.BytesIO(body)).namelist()
    assert is_whole and "work/large" in names and not any(name.startswith("work/later/") for name in names)


@pytest.mark.parametrize("route", TARGETS)
def test_a_download_outlasts_changes_that_take_nothing_away(gateway, project, volume, work, route):
    def change():
        project("add-root", "P", volume / "sessions/new")
        project("delete", "Q")
        work.rename(work.with_name("renamed"))

    expected = gateway.get(TARGETS[route]).body
    assert download(gateway, route, change) == (expected, True)


def test_a_download_outlasts_the_replacement_of_its_file(gateway, sh, work):
    expected = (work / "large").read_bytes()
    assert download(gateway, "raw", lambda: sh(f"cd {work}; echo new > new; mv new large")) == (expected, True)


def test_an_archive_breaks_at_a_file_that_shrinks_while_it_is_read(gateway, work):
    body, is_whole = download(gateway, "archive", lambda: os.truncate(work / "large", 0))
    assert not is_whole and not zipfile.is_zipfile(io.BytesIO(body))
    assert f"{work}/large: it shrank while it was read" in gateway.stop()
