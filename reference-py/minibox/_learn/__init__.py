"""`minibox learn`: finds the grants that a program needs, by runs that change nothing."""
