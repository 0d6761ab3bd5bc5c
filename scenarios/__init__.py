"""Scripts that use only the public API, to run and to copy: `python -m deadpan.scenarios.NAME --help`."""
