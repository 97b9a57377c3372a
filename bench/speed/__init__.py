"""Speed benchmarks beside the peers. `make speed` runs them all; `python -m speed filters` runs one."""
