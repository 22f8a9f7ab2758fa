"""Notifications: one message when an incident or a finding starts, and one when it ends.

    Report --messages.py words it--> Outbox, saved with the rows --Receivers--> Apprise

A message is saved before it is sent and crossed off afterwards. So a crash may repeat one, but
loses none.
"""

from streameval.notify.outbox import Outbox
from streameval.notify.receivers import Receiver, Receivers

__all__ = ["Outbox", "Receiver", "Receivers"]
