"""Reading and writing tables: delimited text files, workbooks and columns given from Python."""
