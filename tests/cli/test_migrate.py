import json
import os

import pytest

MAP = "session_id,project_id\ns1,P\ns2,P\ns3,Q\n"
# Everything about a tree but its access times and inode numbers.
DESCRIBE = "find . -printf '%p %y %m %U %G %T@ %l\\n' -type f -exec cksum {} + | sort; getfattr -RPhdm - . 2>&1 | sort"


@pytest.fixture
def run(bulkhead, sh, top):
    sh("""mkdir -p old/sessions/s1/sub old/sessions/s2 old/sessions/s3 old/sessions/stray; cd old/sessions
        echo one > s1/sub/file; echo three > s3/file; ln s1/sub/file s2/same; ln s3/file ../outside; mkfifo s1/pipe
        ln -s ../s3/file s1/link; truncate -s 64M s1/holes; echo middle >> s1/holes; truncate -s 128M s1/holes
        setfattr -n user.note -v kept s1/sub/file s1/sub; setfacl -m u:1:r s3/file; setfacl -dm u:1:r s2
        touch -hd 2001-02-03 s1/link s1/sub/file s1/sub; chmod 2550 s1/sub; chmod 440 s1/sub/file; chmod 555 s2""")

    def call(command, *flags, text=MAP):
        (top / "map.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return bulkhead(command, "--from", "old/", "--to", "new", "--map", "map.csv", "--config", top / "config",
                        *flags)

    yield call
    sh("find . -type d -exec chmod u+w {} +")


def test_it_keeps_everything_and_changes_nothing(run, sh, top):
    changed = "find old -printf '%p %C@\\n'"
    before = sh(changed)
    assert run("migrate", "--dry-run").returncode == 0 and sorted(os.listdir(top)) == ["map.csv", "old"]
    done = run("migrate", "--json")
    assert json.loads(done.stdout)["projects"] == {"P": 2, "Q": 1, "orphans": 1}, done.stderr
    assert sh(changed) == before
    for project, session in ("P", "s1"), ("P", "s2"), ("Q", "s3"), ("orphans", "stray"):
        assert sh(f"cd new/{project}/sessions/{session}; {DESCRIBE}") == sh(f"cd old/sessions/{session}; {DESCRIBE}")
    assert [(top / "new" / name).stat().st_nlink for name in ("P/sessions/s2/same", "Q/sessions/s3/file")] == [2, 1]
    assert (top / "new/P/sessions/s1/holes").stat().st_blocks < 1000
    assert run("verify").stdout == "passed\n"


def test_old_paths_work_in_the_projects_sandbox(run, bulkhead, sh, top):
    sh("""mkdir -p config/projects
        printf '# ours\\nname: P\\nmembers: {users: [%s]}' $(id -u) > config/projects/P.yaml""")
    assert run("migrate").returncode == 0
    result = bulkhead("run", "--config", top / "config", "--project", "P", "--", "sh", "-c",
                      f"cd {top}/old/sessions; ls; cat s1/sub/file; echo new > s1/made", cwd="/")
    assert result.stdout == "s1\ns2\none\n", result.stderr
    assert not (top / "old/sessions/s1/made").exists()
    # A session that is in use is not copied over.
    assert json.loads(run("migrate", "--json").stdout)["skipped"] == 4
    assert (top / "new/P/sessions/s1/made").read_text() == "new\n"
    assert (top / "config/projects/P.yaml").read_text().startswith("# ours\n")


@pytest.mark.parametrize("damage, finding", [
    ("cp -p Q/sessions/s3/file t; printf T | dd of=Q/sessions/s3/file conv=notrunc; touch -r t Q/sessions/s3/file",
     "file: its contents differ"),
    ("printf x | dd of=P/sessions/s1/holes seek=999 conv=notrunc", "holes: its contents differ"),
    ("mv Q/sessions/s3 P/sessions", "s3: belongs to project Q"),
    ("touch Q/sessions/s3/more", "more: is not in the source"),
    ("chmod 600 P/sessions/s1/pipe", "pipe: its type or mode differs"),
    ("setfattr -n user.more -v 1 ../old/sessions/s3/file", "file: its attributes differ in user.more"),
    ("rm ../config/projects/Q.yaml", "lacks its new root")])
def test_verify_finds(run, sh, damage, finding):
    assert run("migrate").returncode == 0
    sh(f"cd new; {damage}")
    result = run("verify")
    assert result.returncode == 1 and finding in result.stdout


@pytest.mark.parametrize("text", [
    "\ufeffSession_ID;Project_ID;note\r\n\r\ns1; P ;\"a;\r\nb\"\r\n;;\r\ns2/;P;\r\ns3;Q;\r\ns3;Q;\r\n",
    'n,"Project ID","Session ID"\n1,P,s1\n2,P,s2\n3,Q,s3\n4,,stray\n5,Q,gone',
    "sep=;\nsession_id;project_id\ns1;P\ns2;P\ns3;Q\n", MAP.replace(",", "\t").replace("\n", "\r"),
    "Sessions by project\n" + MAP, 'The "final" map, 2 May;\r\nExported,2024-05-02\r\n,\r\n' + MAP,
    '"Sessions\nby project";\n\nsession_id;project_id;"a\nnote"\ns1;P;\ns2;P;\ns3;Q;\n',
    " session_id | project_id \n------------+------------\n s1 | P\n s2 | P\n s3 | Q\n(3 rows)\n\n"])
def test_maps_as_people_save_them(run, text):
    assert json.loads(run("migrate", "--dry-run", "--json", text=text).stdout)["projects"] == {"P": 2, "Q": 1,
                                                                                               "orphans": 1}


@pytest.mark.parametrize("text, cause", [
    (MAP + "s1,Q\n", "row 5: the session s1 is mapped to two projects"), ("s1,P\n", "must name the columns"),
    (MAP + "../x,P\n", "not the name of a directory"), (MAP + "s4,../P\n", "not a valid name"),
    ("session_id,project_id\ns1,\n", "no session a project"),
    ("s1,P\nsession_id,project_id\ns2,P\n", "row 1: the session s1 is above the header"),
    pytest.param("title\n" * 101 + MAP, "at most 100 lines", id="long title"),
    pytest.param(MAP + "s4,P" + "," * 16383, "more than 16384 fields", id="wide row"),
    (MAP + "s4\n", "has 1 fields"), (MAP + 's4,"P\n', "quote"), (MAP.encode("utf-16"), "not UTF-8")])
def test_a_bad_map_is_refused_before_anything_is_copied(run, top, text, cause):
    result = run("migrate", text=text)
    assert result.returncode == 2 and cause in result.stderr
    assert not (top / "new").exists()


@pytest.mark.parametrize("rows, names", [
    ("s1,alpha\ns2,ALPHA\n", ["alpha for the session s1", "ALPHA for the session s2"]),
    ("s1,caf\u00e9\ns2,cafe\u0301\n", ["caf\u00e9 (caf%C3%A9)", "cafe\u0301 (cafe%CC%81)"]),
    ("s1,\u00c9\ns2,e\u0301\n", ["\u00c9 (%C3%89)", "e\u0301 (e%CC%81)"]),
    ("s1,Orphans\n", ["Orphans for", "orphans for"]), ("s1,BETA\n", ["beta at ", "BETA for the session s1"]),
    ("s1,P\ns2,P\ns3,P\nstray,\nS1,Q\n", ["the row S1", "the session s1"])])
def test_names_that_differ_only_in_case_or_unicode_form_are_refused(run, sh, top, rows, names):
    sh("mkdir -p config/projects; echo 'name: beta' > config/projects/beta.yaml")
    result = run("migrate", text="session_id,project_id\n" + rows)
    assert result.returncode == 2 and all(name in result.stderr for name in names), result.stderr
    assert not (top / "new").exists()


def test_projects_and_sessions_that_exist_may_differ_only_in_case(run, sh):
    sh("mkdir -p config/projects old/sessions/S1; for p in p P; do echo name: $p > config/projects/$p.yaml; done")
    assert json.loads(run("migrate", "--json", text=MAP + "S1,p\n").stdout)["projects"] == {
        "P": 2, "Q": 1, "orphans": 1, "p": 1}


@pytest.mark.parametrize("command", ["migrate", "verify"])
@pytest.mark.parametrize("source, file", [(":", "/dev/zero"), ("yes s1,P", "-")])
def test_a_map_with_no_end_is_refused(binary, execute, command, source, file):
    result = execute("sh", "-c", f"ulimit -v 600000; {source} | {binary} {command} --from old --to new --map {file}")
    assert result.returncode == 2 and "larger than 128 MiB" in result.stderr


def test_an_attribute_that_the_target_cannot_keep_is_named(run, binary, execute, top):
    assert run("migrate", "--dry-run").returncode == 0
    result = execute("unshare", "-Urm", "sh", "-ec", f"""mkdir new; mount -t ramfs none new
        {binary} migrate --from old --to new --map map.csv --config config""")
    assert result.returncode == 1
    assert f"attribute user.note of {top}/new/P/sessions/s1/sub/file: Operation not supported" in result.stderr


def test_a_changed_map_is_refused(run):
    assert run("migrate").returncode == 0
    result = run("migrate", text=MAP.replace("s3,Q", "s3,P"))
    assert result.returncode == 2 and "s3: belongs to project P" in result.stderr


def test_verify_alone_finds_links_and_unowned_sessions(bulkhead, sh, top, volume):
    sh("cd data/sessions; ln q1/file p1/sub/theirs; ln p1/file p1/ours")
    result = bulkhead("verify", "--config", top / "config", "--json")
    assert (result.returncode, json.loads(result.stdout)["problems"]) == (1, [
        f"{volume}/sessions/q1/file of Q: is a hard link to {volume}/sessions/p1/sub/theirs of P",
        f"{volume}/sessions/new: no project owns it"])
    sh("cd data/sessions; rm -r new p1/sub/theirs")
    assert bulkhead("verify", "--config", top / "config").returncode == 0
