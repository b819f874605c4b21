"""A script that runs beside a private Ray: `janitor.py FOLDER`, with the ids of Ray's processes on its input.

When that input closes, because the driver is done or was killed, it ends those processes and their
children, and removes the folder. Otherwise Ray's agents and logs would outlive a killed driver.
"""

import shutil
import sys
from contextlib import suppress

import psutil


def main(folder: str) -> None:
    processes = set()
    for line in sys.stdin:
        with suppress(psutil.Error):
            process = psutil.Process(int(line))
            processes |= {process, *process.children(recursive=True)}
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
