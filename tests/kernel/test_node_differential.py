"""The kernel's verdicts between a node's workloads, and those of `why`, against a model of docs/shared-nodes.md.

The seed follows from the decisions' source. NODE_DIFFERENTIAL=SEED,WORLDS,CALLS_PER_WORLD,PERIOD chooses another run.
`why` is asked about one call in PERIOD.
"""

import collections
import contextlib
import ipaddress
import json
import os
import random

import pytest

import steps
import wire
from harness import CGROUPS, USER, attempt, bulkhead, child, new_cgroup, seed_of_decisions
from possessions import Objects, process_in, uses_of_process

RUN = os.environ.get("NODE_DIFFERENTIAL") or "%d,1,100,5" % seed_of_decisions()
SEED, WORLDS, CALLS, PERIOD = map(int, RUN.split(","))
MODES = ["enforce", "enforce", "ownership", "audit"]
PORTS = range(4100, 4104)
RANGES = ["10.9.0.0/16", "10.9.0.0/24", "10.9.0.2/31", "10.9.1.2/32", "10.8.0.0/15", "10.9.0.4/30", "0.0.0.0/0",
          "fd09::/16", "fd09::/32", "fd09::2/127", "fd09:1::2/128", "fd09::4/126", "::/0"]
Subject = collections.namedtuple("Subject", "kind cgroup project user")


def draw_project(source, names, mode):
    project = {"mode": mode, "filesystem_policy": {"include": ["system", "mpi"]},
               "shares": [{"port": source.choice(PORTS), "with": source.sample([*names, "*"], 1)} for _ in range(2)]}
    if source.random() < 0.8:
        project["network"] = {"allow": [
            source.choice([each, "{}:{}".format(f"[{each}]" if ":" in each else each, source.choice(PORTS))])
            for each in source.sample(RANGES, source.randrange(4))]}
    return project


class Model:
    """Each answer says whether the rules refuse, and whether the asker's mode enforces that."""

    def __init__(self, projects):
        self.projects = projects

    def mode(self, asker):
        return self.projects[asker.project]["mode"] if asker.project else "enforce"

    def on_use(self, asker, maker, port=None, counts_user=True):
        shares = self.projects[maker.project]["shares"] if maker.project else []
        is_open = (asker.kind in ("free", "hosted") or maker.project in (None, asker.project)
                   or (counts_user and asker.kind == "login" and asker.user == maker.user)
                   or any(share["port"] == port and {"*", asker.project} & set(share["with"]) for share in shares))
        return not is_open, self.mode(asker) != "audit"

    def on_address(self, asker, address, port):
        def covers(item):
            hosts, _, own_port = item.rpartition(":") if item.count(":") == 1 or "]" in item else (item, "", "")
            return ipaddress.ip_address(address) in ipaddress.ip_network(hosts.strip("[]")) and own_port in ("",
                                                                                                             str(port))

        network = self.projects[asker.project].get("network") if asker.project and asker.kind != "hosted" else None
        return bool(network) and not any(map(covers, network["allow"])), self.mode(asker) == "enforce"


def make_subjects(names):
    def at(path):
        os.makedirs(f"{CGROUPS}{path}", exist_ok=True)
        return path

    subjects = [Subject("free", at("/free"), None, USER), Subject("guarded", at("/pods/unmatched"), None, USER),
                *(Subject("login", at(f"/user.slice/user-{user}.slice"), None, user) for user in (USER, USER + 1))]
    for name in names:
        job, stepd, _ = steps.new_step()
        assert steps.bind(stepd, job, account=name)["project"] == name
        subjects += [Subject("bound", new_cgroup(project=name), name, USER), Subject("outer", stepd, name, USER),
                     Subject("hosted", stepd, name, None)]
    return subjects


def draw_call(source, model, asker, maker, stack):
    """Makes one call. Returns the model's answer, the errno of a refusal, the outcome, and the question for `why`."""
    kind, port, what = source.choice([wire.TCP, wire.UDP]), source.choice(PORTS), source.choice("llaapi")
    address = source.choice(wire.REMOTE if what == "a" else ["127.0.0.1", "::1", *wire.OWN])
    place = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
    if what == "a":
        server = stack.enter_context(wire.remote_listener(kind, port))
        result = wire.reach(asker.cgroup, server, address, asker.user)
        return model.on_address(asker, address, port), "EPERM", result, ("connect", place)
    if what == "l":
        server = stack.enter_context(wire.listener(maker.cgroup, kind, port, maker.user))
        result = wire.reach(asker.cgroup, server, address, asker.user)
        return model.on_use(asker, maker, port), "ECONNREFUSED", result, ("connect", place)
    if what == "p":
        pid = stack.enter_context(process_in(maker.cgroup, maker.user))
        result = attempt(asker.cgroup, source.choice(uses_of_process(pid)), user=asker.user)
        return model.on_use(asker, maker), "ENOENT", result, ("read", f"/proc/{pid}/cmdline")
    objects = Objects(78)
    ids = child(objects.make, maker.cgroup, maker.user)
    stack.callback(lambda: [remove() for remove in objects.removals(ids)])
    result = attempt(asker.cgroup, source.choice(objects.uses(ids)), user=asker.user)
    owner = maker._replace(project=None) if maker.kind == "hosted" else maker
    return model.on_use(asker, owner, counts_user=False), "EACCES", result, ("read", objects.file)


@pytest.mark.core
@pytest.mark.parametrize("world", range(WORLDS))
def test_the_kernel_and_why_agree_with_the_model(node, world):
    print(f"to repeat this run: NODE_DIFFERENTIAL={RUN}")
    wire.connect_hosts()
    source = random.Random(f"{SEED}-{world}")
    names = [f"n{index}" for index in range(len(MODES))]
    projects = {name: {"match": {"slurm_accounts": [name]}, **draw_project(source, names, mode)}
                for name, mode in zip(names, MODES)}
    agent = node.use(projects, {"guard": ["/pods"], "logins": "guarded"})
    model, subjects, results = Model(projects), make_subjects(names), collections.Counter()
    for index in range(CALLS):
        asker, maker = source.choices(subjects, [1 + 2 * (each.kind == "bound") for each in subjects], k=2)
        with contextlib.ExitStack() as stack:
            (refuses, is_enforced), error, result, question = draw_call(source, model, asker, maker, stack)
            case = asker, maker, question, projects
            assert result == (error if refuses and is_enforced else "ok"), case
            results[result] += 1
            logged = [each["enforced"] for each in agent.denials()] if index % PERIOD == PERIOD - 1 else None
            if logged is not None and asker.kind in ("bound", "guarded", "login"):
                with process_in(asker.cgroup, asker.user) as pid:
                    answer = json.loads(bulkhead("why", "--json", "--pid", pid, *question).stdout)
                assert answer["allowed"] != refuses and (not refuses or answer["enforced"] == is_enforced), case
            if logged is not None:
                assert logged == [is_enforced] * (refuses and error != "ENOENT"), case
            elif index % PERIOD == PERIOD - 2:
                agent.denials()
    agent.denials()
    assert results["ok"] and len(results) > 2, results
