"""Write commands.md from the commands' own help: python docs/generate.py"""

from collections.abc import Iterator
from pathlib import Path

import click

from sdtool.cli.main import sdtool

PAGE = Path(__file__).with_name("commands.md")
OPENING = """# Commands

This page is generated from `--help` by `docs/generate.py`.

`sdtool COMMAND [INPUT] [options] [-o OUTPUT]`. A missing INPUT, or `-`, is standard input. Progress
and notes go to standard error. The exit status is 0 for complete work, 1 for a failure and 2 for a
wrong call.

| Every command takes | Default |
|---|---|
| `--threads N` | `SDTOOL_THREADS`, `OMP_NUM_THREADS`, `SLURM_CPUS_PER_TASK`, or its cores |
| `--memory SIZE` | `SDTOOL_MEMORY`, ¾ of a Slurm job's, or half of the machine's up to 4G |
| `--seed N` | 0 |
| `-q` | Progress on a terminal, and a note for each setting that sdtool chooses |

`--memory` budgets the data. Python and the libraries take about 200M more.

For shell completion, add `eval "$(_SDTOOL_COMPLETE=bash_source sdtool)"` to `~/.bashrc`. Use
`zsh_source` or `fish_source` for those shells.
"""
COMMON = {"threads", "memory", "seed", "quiet"}


def sections(command: click.Command, name: str, parent: click.Context | None) -> Iterator[str]:
    context = click.Context(command, parent, name, terminal_width=100, help_option_names=[])
    if isinstance(command, click.Group):
        for verb in command.list_commands(context):
            yield from sections(command.get_command(context, verb), verb, context)
        return
    own = [parameter for parameter in command.params if parameter.name not in COMMON]
    shown = click.Command(name, params=own, help=command.help, epilog=command.epilog)
    context.command = shown
    yield f"## {context.command_path}\n\n```text\n{shown.get_help(context)}\n```\n"


def page() -> str:
    return "\n".join([OPENING, *sections(sdtool, "sdtool", None)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
