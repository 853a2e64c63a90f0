"""The parts of the benchmark. `bench/run` starts them."""
