"""`python -m sincell_sc`, the same as `sincell-sc`."""

from .cli import main

if __name__ == "__main__":
    raise SystemExit(main())
