"""The command line, one file for each command.

`main` lists the commands, and turns errors into exit statuses. They share these:

    options, config   flags from the table of options and from dataclasses, and `--config`
    output            where a report goes, with the gates of `requirements`
    help, messages    the help pages, and what is written to standard error
    process           what makes imports and large arrays quicker

A command imports what it needs when it runs, so that `--help` is quick.
"""
