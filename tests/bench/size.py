"""What commands and a whole load cost on a small node and on a large one, in one boot of a counting guest."""

from access import prepare
from nodes import Node

NODES = {"small": (2, 5, 0), "large": (10_000, 10, 5000)}


def main():
    prepare(False)
    sizes = {}
    for name, numbers in NODES.items():
        node = Node(*numbers)
        sizes[name] = node.costs()
        node.agent.detach()
    print(f"| Configuration | {' | '.join(sizes)} |\n|---|{'---|' * len(sizes)}")
    for name in sizes["small"]:
        print(f"| {name} | {' | '.join(f'{costs[name]:,.1f}' for costs in sizes.values())} |")


if __name__ == "__main__":
    main()
