"""`python -m weakant` is the `weakant` command."""

from weakant.cli import main

if __name__ == "__main__":
    main()
