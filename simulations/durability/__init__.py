"""What kills and damage leave of a service's state. docs/performance.md has the results."""
