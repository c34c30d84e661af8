"""A national agent-based influenza model, after Jian, Chang, Hsu and Wang (2017)."""
