"""The labels of fingerprint components.

They are part of the file format: each is hashed into run ids, so rewording one would orphan every stored run.
A `{}` takes a name, through `str.format`.
"""

VERSION = "version"
FILE = "file {}"
REVISION = "behaviour in repeated runs"  # counts the changes that no other component shows

# Python models
FUNCTION_NAME = "function name"
SOURCE_FILE = "source file"
MODULE = "module {}"
FUNCTION = "function"
REFERENCED_VALUE = "value of {}"

# External models
TEMPLATE = "template {}"
TEMPLATE_SYNTAX = "template syntax"
PROGRAM = "program {}"
ENVIRONMENT_VARIABLE = "environment {}"
DAKOTA_LAYOUT = "Dakota variables and functions"
STDIN = "stdin"
COMMAND = "command"

# Not a component: the label under which a run keeps an output that release 0.1.0 has, or may have, misread.
MISREAD_OUTPUT = "{}-0.1.0"
