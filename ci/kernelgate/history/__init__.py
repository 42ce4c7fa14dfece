"""Speed over many commits: the stored history, its drift and its page, and the search for the commit at fault."""
