"""One file per library, with one function per task. Each takes a problem and gives a `Job`."""
