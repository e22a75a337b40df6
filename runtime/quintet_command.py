"""The entry point of the `quintet` command. It is outside the package, so that it runs before that is imported."""

import gc


def main() -> int:
    gc.disable()  # Searching for garbage would add a tenth to the import. `cli.main` turns it on again.
    from quintet.frontends import cli

    return cli.main()
