"""How often streameval's judgements are right. docs/accuracy.md has the results."""
