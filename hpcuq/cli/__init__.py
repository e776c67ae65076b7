"""The command line: arguments, printed output and exit statuses. Each command has one module."""
