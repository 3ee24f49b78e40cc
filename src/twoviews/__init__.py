"""Joint-embedding and reconstruction self-supervised learning."""
