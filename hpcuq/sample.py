"""`mpirun -n 64 python -m hpcuq.sample [STUDY]`."""

import sys

from hpcuq.cli.main import main

if __name__ == "__main__":
    main(["sample", *sys.argv[1:]])
