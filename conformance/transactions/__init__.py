"""Transactions: what the program sees, what the host gets, and what a crash leaves."""
