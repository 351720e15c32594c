"""Names from a model, made fit to show in a picture or a terminal."""


def visible(text: str, limit: int | None = None) -> str:
    """Spell out what cannot be printed, and drop the middle of what is longer than `limit`."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    if limit is None or len(text) <= limit:
        return text
    head = (limit - 1) // 3
    return f"{text[:head]}…{text[head + 1 - limit :]}"
