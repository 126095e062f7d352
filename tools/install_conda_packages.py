"""Installs conda-forge packages into a folder: install_conda_packages.py FOLDER SPEC..."""

import asyncio
import sys

import rattler


async def install(prefix: str, specs: list[str]) -> None:
    host = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=host)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
