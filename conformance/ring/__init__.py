"""The tests of `--dedicated-core`."""
