"""`streameval backup`: a checked copy of a service's state folder."""

from pathlib import Path
from typing import Annotated

from streameval.cli.messages import say
from streameval.cli.options import argument, command, option


@command
def backup(
    state: Annotated[Path, argument("STATE", "The service's --state folder.")],
    destination: Annotated[Path, argument("DESTINATION", "A new or empty folder, for the copy.")],
    accept_loss: Annotated[
        bool,
        option(None, None, "Copy a folder that has lost its newest writes, as it is."),
    ] = False,
) -> None:
    """Check a service's state folder and copy it, also while the service runs.

    The copy opens with `streameval monitor --state`, and in Python with `streameval.load`.
    """
    from streameval.service.backup import back_up

    lost = back_up(state, destination, accept_loss=accept_loss)
    if lost != 0:
        which = "may lack some" if lost is None else f"lacks the newest {lost:,}"
        say(
            f"Warning: the copy {which} acknowledged writes. Send the newest rows again: "
            "those that it has are known by their ids."
        )
    say(f"Copied {state} to {destination}")
