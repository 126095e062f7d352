"""What a command raises when it is called wrongly."""


class UsageError(Exception):
    """`main` prints the message, and exits with the status 2."""
