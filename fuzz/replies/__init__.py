"""A hostile OS: it rewrites the replies that real programs get, and watches the runtime."""
