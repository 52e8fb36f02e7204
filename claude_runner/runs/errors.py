class Refusal(ValueError):  # noqa: N818
    """Bad usage, or a request that cannot be met. Each argument is one line that names a cause."""

    def lines(self) -> tuple[str, ...]:
        return self.args

    def __str__(self) -> str:
        return "\n".join(self.lines())
