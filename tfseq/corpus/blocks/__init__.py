"""Position formats 1 and 2, which know a corpus as blocks, and by another hash.

Only a run that goes on from such a position comes here.
"""
