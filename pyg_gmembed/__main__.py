"""``python -m pyg_gmembed``, which is also how ``torchrun -m`` starts the command."""

from pyg_gmembed.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
