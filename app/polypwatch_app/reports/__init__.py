"""The record of a procedure, and the report that is written from it."""
