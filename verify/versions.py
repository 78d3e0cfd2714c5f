"""What reports record of the software that made them."""

import platform
from contextlib import suppress
from importlib import metadata


def installed_versions(*packages: str) -> dict[str, str]:
    """Python's, and that of each package that is installed. A bare checkout has no warpbook among them."""
    versions = {"python": platform.python_version()}
    for package in packages:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
