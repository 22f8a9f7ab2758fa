"""Notifications: one message when an incident or a finding starts, and one when it ends.

    Report --news.py, in the words of messages.py--> Outbox --Receivers--> Apprise

A message is saved with the rows before it is sent, and crossed off afterwards. So a crash may
repeat one, but loses none.
"""

from streameval.notify.outbox import Attempt, Outbox
from streameval.notify.receivers import Receiver, Receivers

__all__ = ["Attempt", "Outbox", "Receiver", "Receivers"]
