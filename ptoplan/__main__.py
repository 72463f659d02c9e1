"""`python -m ptoplan`."""

from .launch import command

if __name__ == "__main__":
    command()
