"""Routes, against an honest OS and a lying one."""
