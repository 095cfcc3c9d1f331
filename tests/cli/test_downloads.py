"""The gateway's files against RFC 9110 and real clients."""

import email.utils
import io
import json
import os
import urllib.parse
import urllib.request
import zipfile

import pytest

FILE = "/files/raw?path=/sessions/p1/file"
THEN, EARLIER = "Sat, 03 Feb 2001 00:00:00 GMT", "Fri, 02 Feb 2001 23:59:59 GMT"


@pytest.mark.parametrize("name, contents, media_type", [
    ("a.wasm", b"", "application/wasm"), ("a.mjs", b"", "text/javascript"), ("a.WEBP", b"", "image/webp"),
    ("a.parquet", b"PAR1", "application/vnd.apache.parquet"), ("a.h5", b"", "application/x-hdf5"),
    ("a.out", b"\x7fELF\x02\x01", "application/octet-stream"), ("job.out", "é\n".encode(), "text/plain"),
    ("html", b"<p>", "text/plain")])
def test_media_types(gateway, volume, name, contents, media_type):
    (volume / "sessions/p1" / name).write_bytes(contents)
    assert gateway.get(f"/p/P/raw/sessions/p1/{name}").headers["Content-Type"] == media_type


@pytest.mark.parametrize("headers, status", [
    ({"If_None_Match": "TAG"}, 304), ({"If_None_Match": '"x", W/TAG'}, 304), ({"If_None_Match": "*"}, 304),
    ({"If_None_Match": '"x"', "If_Modified_Since": THEN}, 200), ({"If_Modified_Since": THEN}, 304),
    ({"If_Modified_Since": "Saturday, 03-Feb-01 00:00:00 GMT"}, 304),
    ({"If_Modified_Since": "Sat Feb  3 00:00:00 2001"}, 304),
    ({"If_Modified_Since": EARLIER}, 200), ({"If_Modified_Since": "yesterday"}, 200),
    ({"If_Match": '"old"', "Range": "bytes=1-"}, 412), ({"If_Match": "W/TAG"}, 412),
    ({"If_Match": "TAG", "If_Unmodified_Since": EARLIER, "Range": "Bytes=1-99999999999999999999"}, 206),
    ({"If_Unmodified_Since": EARLIER}, 412), ({"If_Unmodified_Since": THEN}, 200),
    ({"If_Range": THEN, "Range": "bytes=1-"}, 206), ({"If_Range": EARLIER, "Range": "bytes=1-"}, 200),
    ({"Range": "bytes=1-", "method": "HEAD"}, 200)])
def test_conditions(gateway, volume, headers, status):
    os.utime(volume / "sessions/p1/file", (0, email.utils.parsedate_to_datetime(THEN).timestamp()))
    plain = gateway.get(FILE).headers
    assert plain["Last-Modified"] == THEN and email.utils.parsedate(plain["Date"])
    answer = gateway.get(FILE, **{name: value.replace("TAG", plain["ETag"]) for name, value in headers.items()})
    assert answer.status == status
    assert status != 304 or (answer.body, answer.headers["ETag"]) == (b"", plain["ETag"])


def test_names_that_are_not_utf_8_can_be_fetched(gateway, volume):
    names = [b"a\xfe", b"a\xff", "a\U0010feff".encode(), b"a\xed\xa0\x80", "aé".encode()]
    for name in names:
        (volume / "sessions/p1/sub" / os.fsdecode(name)).write_bytes(name)
    os.unlink(volume / "sessions/p1/sub/file")
    entries = gateway.get("/files/list?path=/sessions/p1/sub").json()["entries"]
    fetched = {each["name"]: gateway.get("/files/raw?path=" + urllib.parse.quote(each["path"])).body
               for each in entries}
    assert sorted(fetched.values()) == sorted(names) and fetched["aé"] == names[-1]
    archive = zipfile.ZipFile(io.BytesIO(gateway.get("/files/archive?path=/sessions/p1/sub").body))
    assert {name: archive.read("sub/" + name) for name in fetched} == fetched
    assert gateway.get("/files/raw?path=/sessions/p1/sub/a%ff").body == names[1]


def test_curl_wget_and_python_resume_and_name_their_downloads(gateway, sh, top, volume):
    name = 'r é;"%.bin'
    (volume / "sessions/p1" / name).write_bytes(contents := os.urandom(100_000))
    url = f"http://{gateway.address}/files/raw?project_id=P&path=/sessions/p1/{urllib.parse.quote(name)}"
    archive = f"http://{gateway.address}/files/archive?project_id=P&path=/sessions/p1/sub"
    sh(f"""export LC_ALL=C.UTF-8; mkdir got; cd got; wget -q --content-disposition '{url}' '{archive}'
        curl -sf -r 0-99 -o by-curl '{url}'; cp by-curl by-wget; curl -sf -C - -o by-curl '{url}'
        wget -qc -O by-wget '{url}'; unzip -tqq sub.zip
        curl -sf --etag-save tag -o first '{url}'; curl -sf --etag-compare tag -o again '{url}'; test ! -s again""")
    assert [(top / "got" / each).read_bytes() for each in (name, "by-curl", "by-wget")] == [contents] * 3
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        assert (answer.headers.get_filename(), answer.read()) == (name, contents)


@pytest.mark.parametrize("name, saved", [
    ("notes.txt", "notes.txt"), ("r é;%41 '表'.bin", "r é;%41 '表'.bin"), ('a"; filename="b', "a_; filename=_b"),
    ("a\r\nSet-Cookie: b\x1b[2J\x9b\u202e", "a__Set-Cookie: b_[2J__"), ("..\\a", ".._a")])
def test_curl_saves_a_download_under_its_name(gateway, sh, top, volume, name, saved):
    (volume / "sessions/p1" / name).write_text("contents")
    query = f"project_id=P&path=/sessions/p1/{urllib.parse.quote(name)}"
    sh(f"""mkdir got; cd got
        for route in raw archive; do curl -sfOJ -D ../head "{gateway.address}/files/$route?{query}"; done""")
    assert sorted(os.listdir(top / "got")) == [saved, f"{saved}.zip"]
    assert (top / "got" / saved).read_text() == "contents"
    assert all(line.isprintable() for line in (top / "head").read_bytes().decode().split("\r\n"))
    disposition = gateway.get(f"/files/raw?{query}").headers["Content-Disposition"]
    assert disposition.isascii() and urllib.parse.unquote(disposition.split("filename*=UTF-8''")[1]) == name


def test_denials_reads_the_gateways_log(gateway, bulkhead):
    assert gateway.get("/files/read?path=/sessions/q1/file").status == 403
    row = json.loads(bulkhead("denials", "--json", "--reason", "cross_project", "--from", gateway.log).stdout)
    assert [row[key] for key in ("project", "owner_project", "path", "operation", "layer")] == [
        "P", "Q", "/sessions/q1/file", "read", "gateway"]


def test_a_browser_may_save_what_is_no_page(gateway, volume):
    for name in "a.svg", "a.parquet":
        (volume / "sessions/p1" / name).touch()
    targets = "/p/P/raw/sessions/p1/a.svg", "/p/P/raw/sessions/p1/a.parquet", "/files/archive?path=/sessions/p1"
    assert [gateway.get(each).headers["Content-Security-Policy"] for each in targets] == [
        "sandbox allow-scripts", *["sandbox allow-scripts allow-downloads"] * 2]
