"""An external program as a simulator."""

from .command import Command, CommandError

__all__ = ["Command", "CommandError"]
