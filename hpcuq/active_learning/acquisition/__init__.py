"""Choose the next points. Each module serves one purpose, and works in standard coordinates."""
