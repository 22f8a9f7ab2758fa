"""A helper for tests that check a report's notes by kind."""


def noted(report):
    """Return the figures of each of a report's notes by its kind, in the notes' order."""
    return {note.kind: note.figures for note in report.notes}
