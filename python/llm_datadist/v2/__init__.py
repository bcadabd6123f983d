"""The types that both managers use."""
