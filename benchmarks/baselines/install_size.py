"""Print, as JSON, the size in bytes of each named package and its transitive dependencies."""

import json
import sys
from importlib.metadata import distribution

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def resolve_dependencies(root_package):
    """Return the names of the packages that a default install of `root_package` brings."""
    visited = set()
    pending = [(root_package, "")]
    while pending:
        package, extra = pending.pop()
        if (package, extra) in visited:
            continue
        visited.add((package, extra))
        for requirement in map(Requirement, distribution(package).requires or ()):
            if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
                name = canonicalize_name(requirement.name)
                pending += [(name, required_extra) for required_extra in ("", *requirement.extras)]
    return {package for package, _ in visited}


def get_size_bytes(package):
    paths = (file.locate() for file in distribution(package).files)
    return sum(path.stat().st_size for path in paths if path.is_file())


def main():
    sizes = {
        root_package: {name: get_size_bytes(name) for name in resolve_dependencies(root_package)}
        for root_package in sys.argv[1:]
    }
    print(json.dumps(sizes))


if __name__ == "__main__":
    main()
