"""The options of the library and of the command line, each of which is declared once.

    option     what an entry of the table can say
    parsers    the functions that check a value as a user gave it
    table      the entries, in groups that are also the types of the functions' arguments
    given      from the arguments of a call to the options that the user gave

docs/contributing.md shows how to add one.
"""
