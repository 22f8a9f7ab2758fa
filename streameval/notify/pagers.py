"""Paging services: having an end close the page that its own start opened, and no other.

Left to themselves, Apprise's plug-ins open a page for each message, or share one among them all.
This follows their source in Apprise 2.4. Every other plug-in takes an end as a plain message.
"""

import re
from typing import Any

from streameval.notify.messages import Notification

# By plug-in, the attribute that holds a page's key. Under the action "map", each of them takes a
# message of the type "success" to close the page that has that key.
_KEY_ATTRIBUTES = {
    "firehydrant": "dedup",
    "goalert": "dedup",
    "ilert": "dedup",
    "incidentio": "dedup",
    "opsimate": "dedup",
    "pagerduty": "dedup",
    "pagertree": "thirdparty",
    "signl4": "external_id",
    "splunk": "entity_id",
    "squadcast": "dedup",
}
# These close a page only by an id that the same process was given. Without one they send nothing,
# and report success. So an end goes to them as a new message.
_FORGETFUL = ("jira", "opsgenie")


class Pager:
    """Sets up a plug-in for each message.

    An action that the URL names is left as it is. A key that it names begins each page's own.
    """

    def __init__(self, plugin: Any, url: str) -> None:
        name = type(plugin).__module__.rpartition(".")[2]
        self._plugin, self._attribute = plugin, _KEY_ATTRIBUTES.get(name)
        self._prefix = getattr(plugin, self._attribute) if self._attribute else None
        if self._attribute and not re.search("[?&;]action=", url, re.IGNORECASE):
            plugin.action = "map"
        if name in _FORGETFUL and plugin.action == "map":
            plugin.action = "new"

    def prepare(self, message: Notification, key: str) -> str:
        """Aim the plug-in at the page with this key, and return the type to send the message as."""
        if not self._attribute:
            return message.type
        setattr(self._plugin, self._attribute, f"{self._prefix}/{key}" if self._prefix else key)
        return "success" if message.is_end else message.type
