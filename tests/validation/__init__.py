"""Cases with known answers, which both the tests and benchmarks/validate.py run."""
