"""`python -m headrace` is the `headrace` command."""

from headrace._src.cli.main import main

if __name__ == "__main__":
    main()
