"""From Python functions, loops and branches to graphs."""
