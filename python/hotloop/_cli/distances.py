"""The commands that take tables and give distances."""

from hotloop._cli.jobs import Commands


def add_commands(commands: Commands) -> None:
    pass
