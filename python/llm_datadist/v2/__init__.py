"""The types that both managers use."""

__all__: list[str] = []
