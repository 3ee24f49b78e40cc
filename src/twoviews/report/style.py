"""The colours and the text of figures."""

# Okabe and Ito's palette, which survives colour blindness, and three more.
PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933", "#882255", "#000000"]
GREY = "#b0b6be"


def literal(text: str, most: int = 24) -> str:
    """A user's text, shortened, and with no dollar sign for matplotlib to read as mathematics."""
    text = " ".join(str(text).split())
    return (text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}").replace("$", r"\$")
