"""The scripted model behind the tests, the benchmarks and the demo."""
