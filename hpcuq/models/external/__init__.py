"""Models that are external commands: templates, run directories, processes and the success rule."""
