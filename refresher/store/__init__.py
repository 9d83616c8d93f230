"""Our own tables: the truth from which everything else can be rebuilt.

Every statement on them is in this package, behind a function named for what it means.
"""
