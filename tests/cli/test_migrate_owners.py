"""`migrate` gives no project another's files, and `verify` finds where that would happen."""

import json
import os

import pytest


@pytest.fixture
def attempt(binary, execute, sh, top):
    """Sessions a and b are in no root. Q owns data/q. The mounts are made anew for each command."""
    sh(f"""mkdir -p data/sessions/a/sub data/sessions/b/sub data/q/sub data/common config/projects alias new
        cd data; for each in sessions/a sessions/b sessions/b/sub q q/sub common; do echo $each > $each/file; done
        printf 'name: Q\\nroots:\\n  - {top}/data/q\\n' > ../config/projects/Q.yaml
        printf 'session_id,project_id\\na,P\\nb,Q\\n' > ../map.csv""")

    def call(command, mounts="", flags=""):
        return execute("unshare", "-Urm", "sh", "-ec", f"""a=data/sessions/a b=data/sessions/b; {mounts or ':'}
            exec {binary} {command} --from data --to new --map map.csv --config {top}/config {flags}""")

    return call


def root_of_q(path):
    return f"sed -i \"/^roots:/a\\  - $PWD/{path}\" config/projects/Q.yaml"


def partitioned(path):
    return f"echo \"partitioned: [$PWD/{path}]\" > config/agent.yaml"


# What is done once, the mounts, and the start of the conflict.
FOREIGN = {
    "nested root": (f"mkdir -p $a/sub/q; {root_of_q('$a/sub/q')}", "", "a/sub/q: belongs to project Q"),
    "nested root that is a file": (root_of_q("$a/file"), "", "a/file: belongs to project Q"),
    "nested root, named by a symlink": (f"ln -s $a/sub link; {root_of_q('link')}", "", "a/sub: belongs to project Q"),
    "nested root, declared on a second mount": (root_of_q("alias/sessions/a/sub"), "mount --bind data alias",
                                                "a/sub: belongs to project Q"),
    "session that is a root on a second mount": (root_of_q("alias/sessions/a"), "mount --bind data alias",
                                                 "a: belongs to project Q"),
    "mount of a root": ("", "mount --bind data/q $a/sub", "a/sub: belongs to project Q"),
    "mount of a part of a root": ("", "mount --bind data/q/sub $a/sub", "a/sub: belongs to project Q"),
    "mount of one file": ("", "mount --bind data/q/file $a/file", "a/file: belongs to project Q"),
    "mount of a directory above a root": (f"mkdir data/common/q; {root_of_q('data/common/q')}",
                                          "mount --bind data/common $a/sub", "a/sub/q: belongs to project Q"),
    "mount of a filesystem in a root": ("", "mount -t tmpfs none data/q/sub; mount --bind data/q/sub $a/sub",
                                        "a/sub: belongs to project Q"),
    "session that is a mount of a root": ("", "mount --bind data/q $a", "a: belongs to project Q"),
    "mount of a part of another session": ("", "mount --bind $b/sub $a/sub", "a/sub: shows files of"),
    "mount of a snapshot": ("mkdir -p data/.snapshot/monday/q", "mount --bind data/.snapshot/monday $a/sub",
                            "a/sub: is a mount of a snapshot"),
    "overlay of a root": ("", "mount -t overlay -o lowerdir=data/q:data/common none $a/sub",
                          "a/sub: is a mount of type overlay"),
    "partitioned directory": (f"mkdir $a/sub/unowned; {partitioned('$a/sub')}", "", "a/sub: is a partitioned"),
    "template's directory": ("mkdir $a/sub/lab; echo discover: $PWD/$a/sub/'${PROJECT}' > config/projects/t.yaml",
                             "",
                             "a/sub: is a partitioned"),
    "mount of an unowned child": (f"mkdir data/common/unowned; {partitioned('data/common')}",
                                  "mount --bind data/common/unowned $a/sub", "a/sub: shows files of"),
    "session that is a mount of an unowned child": (f"mkdir data/common/unowned; {partitioned('data/common')}",
                                                    "mount --bind data/common/unowned $a", "a: shows files of"),
    "symlink to a root": ("rm -r $a; ln -s ../q $a", "", "a: is a symlink to"),
    "symlink to another session": ("rm -r $a; ln -s b $a", "", "a: is a symlink to"),
    "hard link into a root": ("ln data/q/sub/file $a/sub/link", "", "a/sub/link: is a hard link to"),
    "hard link into another session": ("ln $b/sub/file $a/sub/link", "", "a/sub/link: is a hard link to"),
    "hard link into an unowned child": (f"ln data/common/file $a/link; {partitioned('data/common')}", "",
                                        "a/link: is a hard link to"),
    "hard link that a mount shows twice": ("ln data/q/file $a/sub/link; mkdir $a/again",
                                           "mount --bind $a/sub $a/again", "a/again/link: is a hard link to"),
    "hard link into a root that cannot be listed": ("ln data/q/sub/file $a/link; chmod 300 data/q/sub", None,
                                                    "cannot be ruled out"),
    "target that is a mount of a root": ("mkdir new/P", "mount --bind data/q/sub new/P", "new/P: belongs to project Q"),
}


@pytest.mark.parametrize("setup, mounts, conflict", FOREIGN.values(), ids=FOREIGN)
def test_foreign_files_are_a_conflict_before_any_copy(attempt, bulkhead, sh, top, setup, mounts, conflict):
    def call(command):
        if mounts is not None:
            return attempt(command, mounts)
        # The root of a user namespace could list it.
        return bulkhead(command, "--from", "data", "--to", "new", "--map", "map.csv", "--config", top / "config")

    sh(f"a=data/sessions/a b=data/sessions/b; {setup}")
    before = sh("find new config data/q/file -ls")
    refused = call("migrate")
    assert refused.returncode == 2 and conflict in refused.stderr, refused.stderr
    assert sh("find new config data/q/file -ls") == before
    verified = call("verify")
    assert verified.returncode == 1 and conflict in verified.stdout, verified.stdout
    sh("chmod 700 data/q/sub")


OWN = {
    "the project's own root inside": (f"{partitioned('data/sessions')}; mkdir $b/m; {root_of_q('$b/sub')}",
                                      "mount --bind data/common $b/m"),
    "sessions that are partitioned on a second mount": (partitioned("alias/sessions"), "mount --bind data alias"),
    "a session that is a filesystem": (partitioned("data/sessions"), "mount -t tmpfs none $b; cp -a data/q/. $b"),
    "a root inside that is gone": (root_of_q("$a/gone"), ""),
    "a mount of the project's own root": ("", "mount --bind data/q $b/sub"),
    "a mount of nobody's files in both": ("", "mount --bind data/common $a/sub; mount --bind data/common $b/sub"),
    "a link to nobody's file": ("ln data/common/file $a/link", ""),
    "a link into the project's own root": ("ln data/q/file $b/link", ""),
    "a symlink inside, which is copied as one": ("ln -s $PWD/data/q $a/link", ""),
}


@pytest.mark.parametrize("setup, mounts", OWN.values(), ids=OWN)
def test_other_files_are_no_conflict(attempt, sh, top, setup, mounts):
    sh(f"a=data/sessions/a b=data/sessions/b; {setup}")
    done = attempt("migrate", mounts)
    assert done.returncode == 0, done.stderr
    assert attempt("verify", mounts).stdout == "passed\n"
    assert (top / "new/P/sessions/a/file").read_text() == "sessions/a\n"


def test_verify_finds_a_root_that_was_copied_with_its_session(attempt, sh):
    assert attempt("migrate").returncode == 0
    sh(root_of_q("data/sessions/a/sub"))
    verified = attempt("verify")
    assert verified.returncode == 1 and "a/sub: belongs to project Q" in verified.stdout


def test_a_session_with_no_row_stays_with_its_owner_on_a_second_mount(attempt, sh):
    sh(f"mkdir data/sessions/c; {root_of_q('alias/sessions/c')}")
    done = attempt("migrate", "mount --bind data alias", "--json")
    assert json.loads(done.stdout)["projects"] == {"P": 1, "Q": 2}


def test_add_root_moves_no_session_that_holds_a_foreign_root(attempt, bulkhead, sh, top):
    assert attempt("migrate").returncode == 0
    sh('mkdir -p data/sessions/later/q; echo "{name: R, roots: [$PWD/data/sessions/later/q]}" > config/projects/R.yaml')
    refused = bulkhead("project", "add-root", "--config", top / "config", "P", top / "data/sessions/later")
    assert refused.returncode == 2 and "later/q: belongs to project R" in refused.stderr
    assert os.listdir(top / "new/P/sessions") == ["a"]
