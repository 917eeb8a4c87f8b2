"""A mistake in a spec that no single key shows."""


class KeyFault(ValueError):
    """A fault that belongs to the key at `where`, so that its line can be given."""

    def __init__(self, where: tuple[str, ...], message: str) -> None:
        super().__init__(message)
        self.where = where
