"""libFuzzer targets for the parsers that are written in C."""
