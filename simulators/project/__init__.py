"""A simulator whose parameters and observations are listed in long tables, as PEST's are."""

from .project import Project

__all__ = ["Project"]
