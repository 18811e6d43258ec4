"""Make this kernel behave as Colab is reported to: what a background thread sends waits until the next cell runs."""

import sys
import traceback

from IPython import get_ipython

HELD_KINDS = ("comm_msg", "display_data", "update_display_data")


def is_handling_a_request():
    return any(frame.f_code.co_name == "dispatch_shell" for frame, _ in traceback.walk_stack(sys._getframe()))


def install():
    """Returns the list of the messages that wait."""
    session, held = get_ipython().kernel.session, []
    send = session.send

    def send_or_hold(stream, message, *arguments, **named):
        kind = message if isinstance(message, str) else message["header"]["msg_type"]
        if kind not in HELD_KINDS or is_handling_a_request():
            return send(stream, message, *arguments, **named)
        held.append(lambda: send(stream, message, *arguments, **named))
        return None

    def release(*_):
        while held:
            held.pop(0)()

    session.send = send_or_hold
    get_ipython().events.register("post_run_cell", release)
    return held
