"""The HTML report: `results` loads the files, `report` orders the sections, and `page` renders them.

Most other modules each add one or more sections.
"""
