"""Other tools' models and formats."""
