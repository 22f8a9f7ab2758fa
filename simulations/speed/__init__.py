"""Time and memory. Each script checks its answers, and docs/performance.md has the results."""
