"""Questions about evaluating classifiers. docs/studies.md has the answers."""
