"""Notifications: one message when an incident or a finding starts, and one when it ends.

    news.py        finds what has started or ended in a report
    messages.py    puts that into words
    outbox.py      holds each message until every receiver has had it
    receivers.py   sends messages to the user's URLs, through the Apprise library
    pagers.py      makes an end close the page that its start opened, at PagerDuty and the like

A message is saved with the rows before it is sent, and crossed off afterwards. So a crash may
repeat one, but loses none.
"""

from streameval.notify.outbox import Attempt, Outbox
from streameval.notify.receivers import Receiver, Receivers

__all__ = ["Attempt", "Outbox", "Receiver", "Receivers"]
