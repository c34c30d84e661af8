"""Workers: how much sooner they finish, and what crashes, hangs and kills cost."""
