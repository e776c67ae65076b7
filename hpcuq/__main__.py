"""`python -m hpcuq COMMAND`."""

from hpcuq.cli.main import main

if __name__ == "__main__":
    main()
