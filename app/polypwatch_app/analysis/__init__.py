"""`polypwatch analyze`: files in; `frames.jsonl`, annotated copies and reports out."""
