"""`python -m signtree`."""

from signtree.cli.app import main

main()
