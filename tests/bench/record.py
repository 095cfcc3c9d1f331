"""What `record` adds to system calls, outside a recorded path and inside one, in a counting guest."""

from access import ROOT, measure_under, prepare
from harness import bulkhead, new_cgroup, succeeds
from nodes import SESSIONS, Node

ROWS = ["one", "spread", "one, after another's move", "open+close, depth 2", "create+unlink, depth 2",
        "rename, depth 2"]


def main():
    prepare(False)
    node = Node(2, 5, 0)
    cgroups = {"bound": new_cgroup(project="p0"), "unbound": new_cgroup()}
    file = node.config / "projects/p0.yaml"
    plain, results = file.read_text(), {}
    for case, paths in ("none", []), ("outside", [SESSIONS / "00000-1"]), ("inside", [ROOT]):
        file.write_text(f"{plain}record: [{', '.join(map(str, paths))}]\n")
        succeeds(bulkhead("reload"))
        for name, cgroup in cgroups.items():
            for _ in range(2):  # the second has only repeats
                results[case, name] = measure_under(node, False, cgroup)
                succeeds(bulkhead("accesses", "--job", "none"))  # which waits for the ring to empty
    assert node.agent.total("bulkhead_accesses_lost_total") == 0 < node.agent.total("bulkhead_accesses_total")
    columns = [(case, name) for case in ("outside", "inside") for name in cgroups]
    print(f"| Added to | bound | {' | '.join(f'{case}, {name}' for case, name in columns)} |\n{'|---' * 6}|")
    for row in ROWS:
        cells = " | ".join(f"{results[case, name][row] / results['none', name][row] - 1:.1%}" for case, name in columns)
        print(f"| {row} | {results['none', 'bound'][row]:,} | {cells} |")
    node.agent.detach()


main()
