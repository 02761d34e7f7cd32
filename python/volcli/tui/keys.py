"""The bindings that several views share. One table of bindings drives the actions, the footer and the help."""

from textual.binding import Binding


def key(keys: str, action: str, label: str = "", help: str = "", shown: str | None = None) -> Binding:
    """A key's binding. With a `label` it is in the footer, and with `help` in the help and the command palette.

    It has priority, so that it takes effect before the next key is looked at. A slow link delivers keys in bursts,
    and the later ones must reach what the first ones opened.
    """
    return Binding(keys, action, label, show=bool(label), tooltip=help, key_display=shown or keys, priority=True)


DATE_KEY = key("g", "ask_for_date", help="Go to a date")
DAY_KEYS = [
    key("left_square_bracket", "go(-1, 0)", "Day", "Previous or next day", "[ ]"),
    key("right_square_bracket", "go(1, 0)"),
    key("left_curly_bracket", "go(0, -1)", help="Previous or next month-end", shown="{ }"),
    key("right_curly_bracket", "go(0, 1)"),
    DATE_KEY,
]
PLAY_KEYS = [
    key("space", "play", "Play", "Play or pause"),
    key("comma", "step(-1)", help="Step back or forward", shown=", ."),
    key("full_stop", "step(1)"),
]
EXPIRY_KEYS = [
    key("left", "expiry(-1)", "Expiry", "Previous or next expiry", "left right"),
    key("right", "expiry(1)"),
]
SMILE_KEYS = [
    key("plus,equals_sign", "zoom(1)", help="Zoom a smile in or out", shown="+ -"),
    key("minus", "zoom(-1)"),
    key("b", "by_delta", help="Draw smiles by strike or by delta"),
]
TRADE_KEYS = [key("p", "app.spread", "Spread"), key("B", "app.backtest", "Backtest")]
STOP_KEY = key("x", "stop", "Stop", "Stop the run or else the newest job, after asking")
BACK_KEY = key("escape", "back", "Back", "Go back", "esc")
