"""Presentation of results: the verdict, diagnostic messages, tables, figures, the HTML report and exports."""
