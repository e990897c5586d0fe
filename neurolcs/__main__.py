"""`python -m neurolcs`."""

from neurolcs.cli.app import main

main()
