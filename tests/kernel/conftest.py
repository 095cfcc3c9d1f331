import json
import os
import shutil

import pytest

pytest.register_assert_rewrite("harness", "checkout")
import bpf  # noqa: E402
import harness  # noqa: E402
import hpc  # noqa: E402
import site_layout  # noqa: E402

CORE = {"test_cache", "test_escape", "test_isolation", "test_moves"}
TAKE_A_RESTART = ["conceal", "metrics_address"]
# Runs of files that share an agent. Each run ends with a file that leaves its agent unfit for others, or ends it.
# The files that are not named come first, and pass their agent on to the first run.
RUNS = [["containers"],
        ["overflow", "queries", "lifecycle"],
        ["reload"],
        ["gateway", "gateway_users", "jobs", "one_decision", "owners", "second_paths", "operating"],
        ["agreement", "differential"]]


@pytest.fixture(scope="session", autouse=True)
def guest():
    assert os.path.exists("/run/vm"), "these tests change the machine: run them through scripts/test"
    shutil.copy(harness.BUILD / "bulkhead", harness.BULKHEAD)
    shutil.copy(harness.BUILD / "bulkheadd", harness.BULKHEADD)
    shutil.copy(harness.BUILD / "bulkhead-relay", f"{harness.BULKHEAD}-relay")
    harness.WORK.mkdir()
    with open("/etc/passwd", "a") as passwd:
        passwd.write("sandbox:x:2000:2000::/home/sandbox:/bin/sh\n")
        # fusermount needs a name for its caller. An entry that the machine already has comes first.
        passwd.write(f"tester:x:{harness.USER}:{harness.USER}::/:/bin/sh\n")
    with open("/etc/group", "a") as group:
        group.write("sandbox:x:2000:\nextra:x:2001:sandbox\n")
    site_layout.make_volume()


class Node:
    """Keeps one agent for as long as a reload can give tests what they want, since a start is slow in emulation."""

    def __init__(self):
        self.agent = self.key = self.fixed_settings = None
        self.starts = 0

    def use(self, projects, settings=None):
        """An agent with that configuration. Its counters and its denial store go on from earlier tests."""
        key = json.dumps([projects, settings], default=str)
        if key != self.key:
            fixed_settings = [(settings or {}).get(name) for name in TAKE_A_RESTART]
            if (self.agent and fixed_settings == self.fixed_settings and not bpf.has_any_project_mounted()
                    and harness.remove_cgroups()):
                self.reload(projects, settings)
            else:
                self.start(projects, settings)
            self.key, self.fixed_settings = key, fixed_settings
        return self.agent

    def start(self, projects, settings):
        self.clear()
        self.starts += 1
        config = harness.WORK / f"config-{self.starts}"
        harness.write_config(config, projects, settings)
        self.agent = harness.Agent(config)

    def reload(self, projects, settings):
        self.key = None  # in case it fails
        for file in (self.agent.config / "projects").iterdir():
            file.unlink()
        harness.write_config(self.agent.config, projects, settings)
        harness.succeeds(harness.bulkhead("reload"))

    def clear(self):
        """The next `use` starts an agent, which has counted and stored nothing."""
        if self.agent:
            self.agent.detach()
        self.agent = self.key = self.fixed_settings = None


@pytest.fixture(scope="session")
def node(guest):
    return Node()


@pytest.fixture(autouse=True)
def no_unexpected_cross_project_denial(node):
    yield
    if node.agent:
        node.agent.check_no_surprise()


@pytest.fixture
def agent(node):
    return node.use(site_layout.PROJECTS, site_layout.SETTINGS)


@pytest.fixture
def p(agent):
    """A cgroup that is bound to project P."""
    return harness.new_cgroup(project="P")


@pytest.fixture
def q(agent):
    return harness.new_cgroup(project="Q")


@pytest.fixture
def mounts():
    """Mounts something, and unmounts it after the test."""
    points = []

    def mount(arguments, point):
        harness.sh(f"test -e {point} || mkdir -p {point}; mount {arguments} {point}")
        points.append(point)

    yield mount
    for point in reversed(points):
        harness.sh(f"umount -l {point}")


@pytest.fixture(params=["agent", "agentless"])
def run(request, agent):
    """`bulkhead run`, which finds the agent or does not."""
    hpc.make_site()
    return hpc.Launcher(agent.config, request.param == "agent")


def place_in_order(item):
    if item.get_closest_marker("unshared"):
        return 0, len(RUNS[0])
    name = item.path.stem.removeprefix("test_")
    return next(((number, run.index(name)) for number, run in enumerate(RUNS) if name in run), (-1, 0))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The core has what depends most on the kernel and needs only one start of the agent."""
    for item in items:
        is_table = item.name.startswith(("test_operations[ext4", "test_operations[nfs"))
        if is_table or item.path.stem in CORE:
            item.add_marker("core")
    items.sort(key=place_in_order)
