"""`python -m brothwatch`."""

from brothwatch.cli import main

if __name__ == "__main__":
    main()
