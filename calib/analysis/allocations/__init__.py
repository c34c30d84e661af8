"""Views of an allocation problem: what each group's share buys, and where a search went."""
