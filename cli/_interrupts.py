"""Recognising Ctrl-C, and the exit status that it gives."""

INTERRUPTED = 130


def interrupted(error: BaseException | None) -> bool:
    """Whether Ctrl-C caused `error`; extension modules wrap it in errors of their own."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or interrupted(error.__cause__ or error.__context__)
    )
