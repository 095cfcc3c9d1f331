"""The kernel, `why`, `authorize` and the gateway give one answer to the same random questions.

The seed follows from the decisions' source. AGREEMENT=SEED,WORLDS,QUESTIONS_PER_WORLD chooses another run.
"""

import collections
import io
import itertools
import json
import os
import urllib.parse
import zipfile

import pytest

from gateway_client import Gateway, fetch
from harness import BULKHEAD, WORK, bulkhead, child, new_cgroup, outcome, seed_of_decisions
from site_layout import MOUNTS
from workloads import FEATURES, make_world, put_in_force, workload
from worlds import within

RUN = os.environ.get("AGREEMENT") or "%d,7,8" % seed_of_decisions()
SEED, WORLDS, QUESTIONS = map(int, RUN.split(","))


def by_kernel(agent, run, questions):
    """Each answer is the reason for a refusal, or None. What a call makes is removed again."""
    def call(access, path, exists):
        if access == "read":
            os.close(os.open(path, os.O_RDONLY))
        else:
            os.chmod(path, 0o755) if exists else os.mkdir(path)

    answers, made = [], []

    def look():
        made[:] = [os.path.exists(path) for _, path in questions]

    agent.denials()
    results = run(lambda: (made, [outcome(call, *question, exists) for question, exists in zip(questions, made)]), look)
    reasons = (each["reason"] for each in agent.denials())
    for (_, path), existed, result in zip(questions, *results):
        answers.append(None if result == "ok" else next(reasons))
        if result == "ok" and not existed:
            run(lambda: None, lambda: os.rmdir(path))
    assert next(reasons, None) is None
    return answers


def by_why(flags, questions):
    return [json.loads(bulkhead("why", "--json", *flags, *question).stdout)["reason"] for question in questions]


def by_authorize(flags, questions):
    refused = {}
    for access, more in ("read", []), ("write", ["--write"]):
        paths = [path for wanted, path in questions if wanted == access]
        answer = json.loads(bulkhead("authorize", "--json", *flags, *more, "--", "/usr", *paths).stdout)
        refused.update({(access, each["path"]): each["reason"] for each in answer["refused"]})
    return [refused.get(question) for question in questions]


def ask_gateway(address, route, path, **query):
    return fetch(address, f"{route}?" + urllib.parse.urlencode({"path": path[len(str(MOUNTS)):], **query}))


def reason_in(answer):
    return None if answer.status < 300 else answer.json()["error"].replace("project_mismatch", "cross_project")


def by_gateway(address, project, questions):
    return [reason_in(ask_gateway(address, "/v1/authorize", path, access=access, project_id=project))
            for access, path in questions]


def by_file_routes(address, project, world, paths):
    """For each path and route, the reason for a refusal and the paths that the answer shows beneath it."""
    def listed(entries):
        return [path for each in entries
                for path in ["/" + each["name"], *(f"/{each['name']}{deeper}"
                                                   for deeper in listed(each.get("entries", [])))]]

    def ask(path, route):
        # These routes go through a view, but only as far as it lies beneath --root.
        asked = world.seen(path) if world.seen_at == world.top else world.top + path
        answer = ask_gateway(address, f"/files/{route}", asked, project_id=project)
        if answer.status != 200 or route == "read":
            return reason_in(answer), set()
        if route != "archive":
            return None, {path + each for each in listed(answer.json()["entries"])}
        names = [name.rstrip("/").partition("/")[2] for name in zipfile.ZipFile(io.BytesIO(answer.body)).namelist()]
        return None, {f"{path}/{name}" for name in names if name}

    return {(path, route): ask(path, route) for path in paths
            for route in (["read", "archive"] if world.nodes[path] == "file" else ["list", "tree", "archive"])}


def check_file_routes(answers, kernel, hidden=()):
    """`kernel` has its answer to reading each node. A directory may also be shown as the path to a readable node.

    The kernel cannot be asked about what a private directory hides.
    """
    def may_be_shown(path):
        return any(within(each, path) for each in [*hidden, *(node for node in kernel if kernel[node] is None)])

    def is_reached(top, path):
        return all(kernel[node] is None for node in kernel if within(node, top) and within(path, node))

    for (path, route), (reason, shown) in answers.items():
        assert reason == kernel[path] or (reason is None and may_be_shown(path)), (path, route)
        assert all(map(may_be_shown, shown & kernel.keys())), (path, route, shown)
        expected = {node for node in kernel if node != path and within(node, path) and is_reached(path, node)
                    and (route != "list" or os.path.dirname(node).rstrip("/") == path)}
        assert shown >= expected, (path, route)


def plain_nodes(world, top=""):
    return [path for path in world.beneath(top) if world.nodes[path] in ("file", "directory")]


def is_private(world, path):
    return bool(world.private) and within(path, world.source) and within(world.seen(path), world.private)


def draw_world(index, features):
    """One in which the project may read a file of its own, and not one of its neighbour's."""
    for attempt in itertools.count():
        world = make_world(f"{SEED}-{index}-{attempt}-asked", "tmpfs", features)
        allowed = [path for root in world.own for path in plain_nodes(world, root) if not is_private(world, path)
                   and not any(within(world.top + path, denied) for denied in world.rules["deny"])]
        if allowed and any(root in world.nodes and root not in world.shares for root in world.foreign):
            return world


def some_questions(world):
    """Of distinct paths, relative to the world's top. What is missing can only be made."""
    paths = dict.fromkeys(world.some_path(world.source) for _ in range(4 * QUESTIONS))
    return [(world.random.choice(["read", "write"]) if path in world.nodes else "write", path)
            for path in list(paths)[:QUESTIONS]]


def as_bound(project):
    cgroup = new_cgroup(project=project)
    return lambda action, before: (before(), child(action, cgroup))[1]


def check_world(agent, address, world, project):
    questions = some_questions(world)
    # An unconfined caller's path is literal, and its project has no sandbox, no view and no job.
    literal = [(access, world.top + path) for access, path in questions]
    outside = by_kernel(agent, as_bound(project), literal)
    assert by_authorize(["--project", project], literal) == outside
    assert by_gateway(address, project, literal) == outside
    nodes = plain_nodes(world)
    reads = dict(zip(nodes, by_kernel(agent, as_bound(project), [("read", world.top + path) for path in nodes])))
    assert None in reads.values() and any(reads.values()), "the world must have allows and denials"
    in_view = plain_nodes(world, world.source)
    browsed = [path for path in dict.fromkeys([world.source, *(path for _, path in questions)]) if path in in_view]
    check_file_routes(by_file_routes(address, project, world, browsed), reads)

    with workload(world, project) as running:
        seen = [(access, world.seen(path)) for access, path in questions]
        served = [(question, path) for question, (_, path) in zip(literal, seen)
                  if not (world.private and within(path, world.private))]
        if world.private:  # which hides most of those
            seen = [question for question in seen if not within(question[1], world.private)]
            seen += [("write", f"{world.private}/new"), ("read", world.private)]
        inside = by_kernel(agent, running.run, seen)
        assert by_why(["--pid", running.pid], seen) == inside
        assert running.run(lambda: by_authorize([], seen)) == inside
        # The gateway has only the node's files, and none of a private directory's.
        assert running.run(lambda: by_gateway(address, "", [each for each, _ in served])) == inside[:len(served)]
        hidden = [path for path in in_view if is_private(world, path)]
        nodes = [path for path in in_view if path not in hidden]
        reads = dict(zip(nodes, by_kernel(agent, running.run, [("read", world.seen(path)) for path in nodes])))
        browsed = [path for path in browsed if path not in hidden]
        check_file_routes(running.run(lambda: by_file_routes(address, "", world, browsed)), reads, hidden)
        if len(running.policies) <= 1 and not world.grants:
            assert by_why(["--project", project, *(f"--policy={file}" for file in running.policies)], seen) == inside
    return outside + inside


@pytest.mark.slow
def test_all_give_the_same_answers(node):
    features = [[], *FEATURES, ["shares"]]
    print(f"to repeat this run: AGREEMENT={RUN}")
    worlds = [draw_world(index, features[index % len(features)]) for index in range(WORLDS)]
    agent = put_in_force(node, worlds)
    gateway = Gateway([BULKHEAD, "gateway", "--root", MOUNTS, "--listen", "127.0.0.1:0"], WORK / "agreement-refusals")
    tally = collections.Counter()
    try:
        for index, world in enumerate(worlds):
            print(vars(world))
            tally.update(check_world(agent, gateway.address, world, f"P{index}"))
    finally:
        gateway.stop()
        agent.denials()
    print(f"seed {SEED}: {dict(tally)}")
