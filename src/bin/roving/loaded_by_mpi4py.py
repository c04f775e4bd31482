"""Prints the files that are loaded once mpi4py is. The argument is the folder of the user's script, if there is one.

The user's Python runs this, and may be as old as 3.6.
"""

import sys


def main() -> None:
    # `-c` searches the working folder first, where a script searches its own.
    if sys.path[0] == "":
        sys.path[0] = sys.argv[1]
    try:
        import mpi4py

        # Before 3.1, mpi4py ignores the variable that says the same.
        mpi4py.rc.initialize = False
        import mpi4py.MPI
    except (ImportError, RuntimeError) as error:
        sys.exit(str(error))
    with open("/proc/self/maps", "rb") as mappings:
        for line in mappings:
            if b"/" in line:
                sys.stdout.buffer.write(line[line.index(b"/") :])


main()
