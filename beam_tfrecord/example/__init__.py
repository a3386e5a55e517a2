"""Schemas, and coders between Examples and rows or Arrow tables."""
