"""Short scripts that read as tutorials. Each also runs as `wavesim run NAME`."""
