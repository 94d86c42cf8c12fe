"""Reading and writing tables: gpucad's own, which may be huge, and people's spreadsheets."""
